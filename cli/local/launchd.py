"""The controller as a launchd job: an agent of the user's login, or a daemon that starts at boot."""

import os
import plistlib
import pwd
import re
import shlex
from pathlib import Path

from ...rules.refusal import Refusal, quote

MARK = "<!-- Written by `runbus service install`. -->"
_LABEL = "runbus"
_DAEMON = Path(f"/Library/LaunchDaemons/{_LABEL}.plist")
_STOP_FIRST = {"runbus stop": "if the controller runs now; agents keep running"}


def unit_path(daemon: bool) -> Path:
    """Return where the file is written. A daemon's waits there for root to copy it."""
    folder = "Library/Application Support/runbus-daemon" if daemon else "Library/LaunchAgents"
    return Path.home() / folder / f"{_LABEL}.plist"


def unit_text(python: str, state: str, path: str, daemon: bool = False) -> str:
    for text in (python, state, path):
        if re.search("[\x00-\x1f\ud800-\udfff]", text):
            cause = f"launchd takes only UTF-8 with no control characters, unlike {quote(text)}."
            raise Refusal("bad-unit", cause, "Rename that folder.")
    job: dict[str, object] = {
        "Label": _LABEL,
        "ProgramArguments": [python, "-P", "-m", "runbus.cli", "serve"],
        "EnvironmentVariables": {"RUNBUS_STATE_DIR": state, "PATH": path},
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},  # so that `runbus stop` holds
        "AbandonProcessGroup": True,  # agents on the node `local` must outlive the controller
        "ProcessType": "Interactive",  # launchd throttles other jobs' CPU and disk, and so their agents'
        "ExitTimeOut": 60,
    }
    if daemon:
        job["UserName"] = pwd.getpwuid(os.getuid()).pw_name
    return plistlib.dumps(job).decode().replace("<plist ", f"{MARK}\n<plist ", 1)


def steps_to_enable(daemon: bool) -> dict[str, str]:
    """Return the commands that start the job, each with its reason. Refuse a second job for the hub."""
    if os.path.lexists(unit_path(not daemon)):
        cause = f"The controller is already a launchd {'agent' if daemon else 'daemon'}."
        raise Refusal("bad-unit", cause, "Run `runbus service uninstall` first.")
    unit = shlex.quote(str(unit_path(daemon)))
    if not daemon:
        return _STOP_FIRST | {
            f"launchctl bootout gui/{os.getuid()}/{_LABEL}": "if it was installed before",
            f"launchctl bootstrap gui/{os.getuid()} {unit}": "start it now, and at every login",
        }
    return _STOP_FIRST | {
        f"sudo launchctl bootout system/{_LABEL}": "if it was installed before",
        f"sudo install -m 644 -o root -g wheel {unit} {_DAEMON}": "",
        f"sudo launchctl bootstrap system {_DAEMON}": "start it now, and at every boot",
    }


def disable(daemon: bool) -> dict[str, str]:
    """Return the commands that end the job."""
    if daemon:
        return {f"sudo launchctl bootout system/{_LABEL}": "agents keep running", f"sudo rm {_DAEMON}": ""}
    return {f"launchctl bootout gui/{os.getuid()}/{_LABEL}": "agents keep running"}
