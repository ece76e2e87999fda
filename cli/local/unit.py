"""service install and uninstall: the unit, a file that has systemd or launchd run the controller."""

import os
import sys
from pathlib import Path

import click

from ...rules.platform.system import SERVICE_MANAGER
from ...rules.refusal import Refusal
from ..ui.command import Group, own_state
from ..ui.output import INDENT, Paint, printed_json, say
from . import launchd, systemd

_manager = launchd if SERVICE_MANAGER == "launchd" else systemd


@click.group(cls=Group)
def service() -> None:
    """Have systemd or launchd keep the controller running."""


@service.command()
@click.option("--daemon", is_flag=True, help="On macOS, start at boot instead of at login. It takes sudo.")
def install(daemon: bool) -> None:
    """Write a systemd user unit or a launchd job for this hub, and say how to enable it.

    Stopping or restarting it leaves agents running. Settings come from config.toml.
    """
    unit, steps = _own_unit(daemon), _manager.steps_to_enable(daemon)
    text = _manager.unit_text(sys.executable, own_state(), os.environ.get("PATH", os.defpath), daemon)
    try:
        unit.parent.mkdir(parents=True, exist_ok=True)
        staged = unit.with_suffix(".new")
        staged.write_text(text, "utf-8")
        staged.chmod(0o644)  # launchd refuses a file that others can write
        staged.replace(unit)
    except OSError as error:
        raise Refusal("bad-unit", f"{unit} cannot be written: {error}.") from None
    _report("Wrote", unit, steps)


@service.command()
def uninstall() -> None:
    """Remove the unit. The hub's state stays, and so do its agents."""
    daemon = not _manager.unit_path(False).exists() and _manager.unit_path(True).exists()
    unit = _own_unit(daemon)
    if not unit.exists():
        raise Refusal("no-unit", f"There is no {unit}.", "`runbus service install` writes it.")
    try:
        steps = _manager.disable(daemon)
        unit.unlink()
    except OSError as error:
        raise Refusal("bad-unit", f"{unit} cannot be removed: {error}.") from None
    _report("Removed", unit, steps)


def _own_unit(daemon: bool) -> Path:
    if SERVICE_MANAGER is None:
        cause = "This system has neither systemd nor launchd."
        raise Refusal("no-service-manager", cause, "Have its service manager run `runbus serve`.")
    unit = _manager.unit_path(daemon)
    try:
        if os.path.lexists(unit) and _manager.MARK.encode() not in unit.read_bytes():
            raise Refusal("bad-unit", f"runbus did not write {unit}, so it stays.", "Move it away first.")
    except OSError as error:
        raise Refusal("bad-unit", f"{unit} cannot be read: {error}.") from None
    return unit


def _report(done: str, unit: Path, steps: dict[str, str]) -> None:
    if not printed_json({"unit": str(unit), "next": list(steps)}):
        say(f"{done} {unit}. Next:")
        for command, why in steps.items():
            say(INDENT, *([f"{command:38}  ", Paint(f"# {why}", "dim")] if why else [command]))
