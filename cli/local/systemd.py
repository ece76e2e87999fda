"""service install and uninstall: the controller as a systemd user unit."""

import os
import re
import sys
from pathlib import Path

import click

from ...rules.refusal import Refusal, quote
from ..ui.command import Group, own_state
from ..ui.output import INDENT, Paint, printed_json, say

_NAME = "runbus.service"
_MARK = "# Written by `runbus service install`. Put changes in `systemctl --user edit runbus`."
_UNIT = """\
{mark}
[Unit]
Description=runbus controller
StartLimitIntervalSec=60
StartLimitBurst=5

[Service]
ExecStart={python} -P -m runbus.cli serve
Environment={state}
Environment={path}
Restart=on-failure
RestartSec=2
# Agents on the node `local` share this unit's control group, and must outlive the controller.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


@click.group(cls=Group)
def service() -> None:
    """Have systemd keep the controller running."""


@service.command()
def install() -> None:
    """Write a systemd user unit for this hub, and say how to enable it.

    Stopping or restarting the unit leaves agents running. Settings come from config.toml.
    """
    text, unit = unit_text(sys.executable, own_state(), os.environ.get("PATH", os.defpath)), _own_unit()
    try:
        unit.parent.mkdir(parents=True, exist_ok=True)
        staged = unit.with_suffix(".new")
        staged.write_text(text, "utf-8")
        staged.replace(unit)
    except OSError as error:
        raise Refusal("bad-unit", f"{unit} cannot be written: {error}.") from None
    steps = {
        "runbus stop": "if the controller runs now; agents keep running",
        "systemctl --user daemon-reload": "",
        "systemctl --user enable --now runbus": "start it now, and at every login",
        "loginctl enable-linger": "start it at boot, and keep it and its agents after logout",
    }
    _report("Wrote", unit, steps)


@service.command()
def uninstall() -> None:
    """Remove the unit. The hub's state stays, and so do its agents."""
    unit = _own_unit()
    if not unit.exists():
        raise Refusal("no-unit", f"There is no {unit}.", "`runbus service install` writes it.")
    try:
        (unit.parent / "default.target.wants" / _NAME).unlink(missing_ok=True)
        unit.unlink()
    except OSError as error:
        raise Refusal("bad-unit", f"{unit} cannot be removed: {error}.") from None
    # Not `systemctl stop`: once the unit is reloaded without its file, that would kill the agents too.
    _report("Removed", unit, {"runbus stop": "agents keep running", "systemctl --user daemon-reload": ""})


def unit_text(python: str, state: str, path: str) -> str:
    if re.search(r"""["'\\]""", python) or not python.isprintable():
        raise Refusal(
            "bad-unit",
            f"systemd refuses a quote, backslash or control character in a program's path: {quote(python)}.",
            "Install runbus in another folder.",
        )
    return _UNIT.format(
        mark=_MARK,
        python=_quoted(f":{python}"),  # the colon keeps systemd from expanding $ on this line
        state=_quoted(f"RUNBUS_STATE_DIR={state}"),
        path=_quoted(f"PATH={path}"),
    )


def _quoted(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise Refusal("bad-unit", f"systemd takes only UTF-8, unlike {quote(text)}.", "Rename that folder.")
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'


def _own_unit() -> Path:
    import platformdirs

    if sys.platform != "linux":
        raise Refusal("no-systemd", "systemd runs only on Linux.", "Have launchd run `runbus serve`.")
    unit = platformdirs.user_config_path("systemd") / "user" / _NAME
    try:
        if os.path.lexists(unit) and not unit.read_bytes().startswith(_MARK.encode()):
            raise Refusal("bad-unit", f"runbus did not write {unit}, so it stays.", "Move it away first.")
    except OSError as error:
        raise Refusal("bad-unit", f"{unit} cannot be read: {error}.") from None
    return unit


def _report(done: str, unit: Path, steps: dict[str, str]) -> None:
    if not printed_json({"unit": str(unit), "next": list(steps)}):
        say(f"{done} {unit}. Next:")
        for command, why in steps.items():
            say(INDENT, *([command.ljust(40), Paint(f"# {why}", "dim")] if why else [command]))
