"""The controller as a systemd user unit."""

import re
from pathlib import Path

from ...rules.refusal import Refusal, quote

_NAME = "runbus.service"
MARK = "# Written by `runbus service install`. Put changes in `systemctl --user edit runbus`."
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


def unit_path(daemon: bool) -> Path:
    import platformdirs

    return platformdirs.user_config_path("systemd") / "user" / _NAME


def steps_to_enable(daemon: bool) -> dict[str, str]:
    """Return the commands that start the unit, each with its reason."""
    if daemon:
        fix = "Leave it out: `loginctl enable-linger` starts a user unit at boot."
        raise Refusal("invalid", "--daemon is for launchd.", fix)
    return {
        "runbus stop": "if the controller runs now; agents keep running",
        "systemctl --user daemon-reload": "",
        "systemctl --user enable --now runbus": "start it now, and at every login",
        "loginctl enable-linger": "start it at boot, and keep it and its agents after logout",
    }


def disable(daemon: bool) -> dict[str, str]:
    """Keep the unit from starting at login, and return the commands that end it."""
    (unit_path(daemon).parent / "default.target.wants" / _NAME).unlink(missing_ok=True)
    # Not `systemctl stop`: once the unit is reloaded without its file, that would kill the agents too.
    return {"runbus stop": "agents keep running", "systemctl --user daemon-reload": ""}


def unit_text(python: str, state: str, path: str, daemon: bool = False) -> str:
    if re.search(r"""["'\\]""", python) or not python.isprintable():
        raise Refusal(
            "bad-unit",
            f"systemd refuses a quote, backslash or control character in a program's path: {quote(python)}.",
            "Install runbus in another folder.",
        )
    return _UNIT.format(
        mark=MARK,
        python=_quoted(f":{python}"),  # the colon keeps systemd from expanding $ on this line
        state=_quoted(f"RUNBUS_STATE_DIR={state}"),
        path=_quoted(f"PATH={path}"),
    )


def _quoted(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise Refusal("bad-unit", f"systemd takes only UTF-8, unlike {quote(text)}.", "Rename that folder.")
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'
