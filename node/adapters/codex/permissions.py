"""Whether a remote Codex terminal would allow more than the user's settings do.

It opens each thread with a built-in sandbox mode, even in place of a permission profile. Having it resume a
thread that the server opened is not enough, since /new opens another.
"""

from typing import Any, Optional

from ..adapter import Unsupported
from ..flags import Flags
from .probe import CodexSettings
from .server_flags import names_sandbox

_READ_ONLY, _WORKSPACE, _ANYWHERE = range(3)
_REACH = {
    "read-only": _READ_ONLY,
    ":read-only": _READ_ONLY,
    "workspace-write": _WORKSPACE,
    ":workspace": _WORKSPACE,
}


def lost_when_remote(found: CodexSettings, flags: Flags, continues: bool) -> Optional[Unsupported]:
    """Return why the terminal must run without our server, if so. `continues` means a resume or a fork."""
    if not found.config:
        return Unsupported("Codex did not tell its settings, so waking it might widen its permissions")
    if not names_sandbox(flags) and (profile := _custom_profile([found.config, *found.layers])):
        return Unsupported(
            f"waking Codex would replace your permission profile {profile!r} with a sandbox mode that may"
            " allow more. To have it woken, launch it with Codex's --sandbox flag"
        )
    # A terminal that continues a thread refuses permission flags, so it opens the next without them.
    without_flags = max(_reaches(*found.layers), default=_WORKSPACE)
    if continues and any(each < without_flags for each in _reaches(found.flags)):
        return Unsupported(
            "waking a resumed Codex would let /new leave the sandbox that your flags chose."
            " To have it woken, set that sandbox_mode in Codex's config.toml"
        )
    return None


def _custom_profile(layers: list[dict[str, Any]]) -> Optional[str]:
    same_as_a_mode = [None, ":read-only", ":danger-full-access"]
    if not any(each.get("sandbox_workspace_write") for each in layers):
        same_as_a_mode.append(":workspace")
    profiles = (each.get("default_permissions") for each in layers)
    return next((each for each in profiles if each not in same_as_a_mode), None)


def _reaches(*layers: dict[str, Any]) -> list[int]:
    names = (each.get(key) for each in layers for key in ("sandbox_mode", "default_permissions"))
    return [_REACH.get(name, _ANYWHERE) for name in names if name]
