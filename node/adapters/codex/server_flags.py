"""The user's Codex flags, shared out between a remote terminal and its app-server."""

import json
import os
from collections.abc import Mapping
from typing import Any

from ..flags import Flags
from ..probes import HelpText

_UNLISTED = {"--yolo": 0}  # a switch that its help leaves out
_PERMISSION_KEYS = ("approval", "sandbox", "permissions", "default_permissions")
_ROOTS = "sandbox_workspace_write.writable_roots"
_NO_LIMITS = {"sandbox_mode": "danger-full-access", "approval_policy": "never"}
_PERMISSION_SWITCHES = {
    "--yolo": _NO_LIMITS,
    "--dangerously-bypass-approvals-and-sandbox": _NO_LIMITS,
    "--approve-for-me": {"sandbox_mode": "workspace-write", "approvals_reviewer": "auto_review"},
}


def resume(flags: Flags, thread: str, usage: HelpText) -> None:
    """Continue this thread, in place of whatever the command began with."""
    flags.drop("--last", "--all")
    flags.take("-i", "--image")  # they belong to the first prompt
    flags.drop_prompt(_UNLISTED | usage.arities())  # `resume` or `fork`, and its session, go too
    flags.words[:0] = ["resume", thread]


def take_roots(flags: Flags, folder: str) -> list[str]:
    """Remove --add-dir, which a remote terminal refuses, and return its folders."""
    roots = [os.path.normpath(os.path.join(folder, each)) for each in flags.values("--add-dir")]
    flags.take("--add-dir")
    return roots


def writable(config: Mapping[str, Any], roots: list[str], spool: str) -> list[str]:
    """Return flags that add these roots and the spool to the writable roots of `config`."""
    # With no config the user's own roots are unknown, and must not be lost for the spool's sake.
    return overrides({_ROOTS: [*roots_in(config), *roots, spool] if config else roots})


def roots_in(config: Mapping[str, Any]) -> list[str]:
    sandbox: dict[str, Any] = config.get("sandbox_workspace_write") or {}
    return sandbox.get("writable_roots", [])


def overrides(settings: Mapping[str, object]) -> list[str]:
    return [word for name, value in settings.items() if value for word in ("-c", f"{name}={toml(value)}")]


def for_server(flags: Flags, usage: HelpText) -> list[str]:
    """Return the server's flags, and remove from `flags` what a remote terminal would refuse."""
    shared = [f"{name}={value}" for name in ("--enable", "--disable") for value in flags.values(name)]
    shared += [word for each in flags.values("-c", "--config") for word in ("-c", each)]
    _drop_settings(flags, "sandbox_workspace_write")  # from the terminal, any one replaces the whole table
    if flags.has_subcommand(usage.arities(), "resume", "fork"):
        shared += overrides(_take_permissions(flags))
    return shared


def names_sandbox(flags: Flags) -> bool:
    """Return whether a flag chooses a sandbox mode, which Codex uses in place of any permission profile."""
    return bool(flags.values("-s", "--sandbox")) or flags.has(*_PERMISSION_SWITCHES)


def _drop_settings(flags: Flags, *starts: str) -> None:
    others = [each for each in flags.values("-c", "--config") if not each.startswith(starts)]
    flags.take("-c", "--config")
    flags.words += [f"--config={each}" for each in others]


def _take_permissions(flags: Flags) -> dict[str, object]:
    _drop_settings(flags, *_PERMISSION_KEYS)
    settings: dict[str, object] = {
        "sandbox_mode": flags.take("-s", "--sandbox"),
        "approval_policy": flags.take("-a", "--ask-for-approval"),
    }
    for switch, meaning in _PERMISSION_SWITCHES.items():
        if flags.has(switch):
            flags.drop(switch)
            settings |= meaning
    return settings


def toml(value: object) -> str:
    """Write an inline TOML value, which is JSON with `=` between keys and values."""
    return json.dumps(value, separators=(",", "="), ensure_ascii=False)
