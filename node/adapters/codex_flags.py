"""The user's Codex flags, shared out between a remote terminal and its app-server."""

import json
import os

from .flags import Flags
from .probes import Usage

_UNLISTED = {"--yolo": 0}  # a switch that its help leaves out
_PERMISSION_KEYS = ("approval", "sandbox", "permissions", "default_permissions")
_NO_LIMITS = {"sandbox_mode": "danger-full-access", "approval_policy": "never"}
_PERMISSION_SWITCHES = {
    "--yolo": _NO_LIMITS,
    "--dangerously-bypass-approvals-and-sandbox": _NO_LIMITS,
    "--approve-for-me": {"sandbox_mode": "workspace-write", "approvals_reviewer": "auto_review"},
}


def resume(flags: Flags, thread: str, usage: Usage) -> None:
    """Continue this thread, in place of whatever the command began with."""
    flags.drop("--last", "--all")
    flags.take("-i", "--image")  # they belong to the first prompt
    flags.drop_prompt(_UNLISTED | usage.arities())  # `resume` or `fork`, and its session, go too
    flags.words[:0] = ["resume", thread]


def for_server(flags: Flags, folder: str, usage: Usage) -> list[str]:
    """The server's flags. What a remote terminal would refuse is taken out of `flags`."""
    shared = [f"{name}={value}" for name in ("--enable", "--disable") for value in flags.values(name)]
    given = flags.values("-c", "--config")
    roots = [os.path.normpath(os.path.join(folder, each)) for each in flags.values("--add-dir")]
    flags.take("--add-dir")
    settings: dict[str, object] = {"sandbox_workspace_write.writable_roots": roots}
    if flags.has_subcommand(usage.arities(), "resume", "fork"):
        settings |= _take_permissions(flags)
    given += [f"{name}={toml(value)}" for name, value in settings.items() if value]
    return [*shared, *(word for each in given for word in ("-c", each))]


def _take_permissions(flags: Flags) -> dict[str, object]:
    others = [each for each in flags.values("-c", "--config") if not each.startswith(_PERMISSION_KEYS)]
    flags.take("-c", "--config")
    flags.words += [f"--config={each}" for each in others]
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
    """JSON with `=` between keys and values is an inline TOML value."""
    return json.dumps(value, separators=(",", "="), ensure_ascii=False)
