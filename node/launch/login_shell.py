"""Asks the user's shell for the variables and aliases that a terminal of theirs would have."""

import os
import pwd
import re
import shlex
import signal
import subprocess
import tempfile
from typing import NamedTuple, Optional

_SECONDS = 8
_MAX_BYTES = 4 * 1024 * 1024
# sh, bash, zsh, fish and tcsh all read this line alike.
_SCRIPT = " echo runbus-aliases; alias; echo runbus-variables; /usr/bin/env -0; echo runbus-end"
_REPORT = re.compile("runbus-aliases\n(.*?)runbus-variables\n(.*)\0runbus-end\n", re.DOTALL)


class ShellReport(NamedTuple):
    variables: dict[str, str]
    aliases: str

    def alias(self, name: str) -> Optional[str]:
        """Return an alias's text. tcsh lists it after a tab, and other shells as one quoted word."""
        found = re.search(f"^(?:alias )?{re.escape(name)}([= \t])(.*)$", self.aliases, re.MULTILINE)
        if not found:
            return None
        if found[1] == "\t":
            return re.sub(r"^\((.*)\)$", r"\1", found[2])
        try:
            return " ".join(shlex.split(found[2]))
        except ValueError:  # it spans lines
            return found[2]


def ask(env: dict[str, str], *, login: bool = True) -> Optional[ShellReport]:
    """Run the shell and return its report, or None. It is interactive, as nvm and mise need it to be."""
    try:
        shell = env.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
        # Files, since a daemon that a start-up file leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as output:
            # For csh, which takes -l only as its sole argument, and for a profile that becomes another shell.
            script.write(f"{_SCRIPT}\n".encode())
            script.seek(0)
            flags = ["-l"] if login and shell.endswith("csh") else ["-l"] * login + ["-i", "-c", _SCRIPT]
            asked = subprocess.Popen(
                [shell, *flags],
                stdin=script,
                stdout=output,
                stderr=subprocess.DEVNULL,
                cwd=os.path.expanduser("~"),
                env=env,
                start_new_session=True,
            )
            try:
                asked.wait(_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(asked.pid, signal.SIGKILL)
                asked.wait()
            output.seek(max(0, os.fstat(output.fileno()).st_size - _MAX_BYTES))
            found = _REPORT.search(os.fsdecode(output.read()))
    except (OSError, KeyError):
        return None
    if not found:
        return None
    pairs = (each.partition("=") for each in found[2].split("\0"))
    return ShellReport({name: value for name, _, value in pairs if name}, found[1])
