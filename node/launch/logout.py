"""Keeps agents running on hosts where systemd ends a session's processes at logout."""

import os
import pwd
from contextlib import suppress

from ...rules.platform.system import output

_LOGIND = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
_OWN_SCOPE = ["systemd-run", "--user", "--scope", "--quiet"]


def ends_processes() -> bool:
    if output("busctl", "get-property", *_LOGIND, "KillUserProcesses") != "b true":
        return False
    with suppress(KeyError):
        spared = output("busctl", "get-property", *_LOGIND, "KillExcludeUsers").split()
        return f'"{pwd.getpwuid(os.getuid()).pw_name}"' not in spared
    return True


def escape() -> list[str]:
    """Return a command prefix that leaves the login session, if that is needed and works.

    Lingering alone does not help: it keeps the account's own service manager, not the session.
    """
    works = (
        ends_processes()
        and output("loginctl", "show-user", str(os.getuid()), "--property=Linger") == "Linger=yes"
        and output(*_OWN_SCOPE, "echo", "yes") == "yes"
    )
    return _OWN_SCOPE if works else []
