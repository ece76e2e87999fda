"""Finding a launch's program and workspace the way the user's own terminal would."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from threading import Lock
from typing import Optional

from ..rules.refusal import Refusal, quote
from ..rules.wire import Resolve, Resolved
from . import tmux
from .layout import host_name

_SHELL_SECONDS = 8
# sh, bash, zsh, fish and tcsh all read this line alike.
_PRINT_PATH = """/bin/sh -c 'printf "\\nrunbus-path=%s\\n" "$PATH"'"""


class Resolver:
    def __init__(self) -> None:
        self._lock = Lock()
        self._path: Optional[str] = None

    def resolve(self, op: Resolve) -> Resolved:
        workspace = _from(os.path.expanduser("~"), op.workspace or "~")
        if not os.path.isdir(workspace):
            raise Refusal(
                "no-workspace",
                f"There is no folder {quote(workspace)} on {host_name()}.",
                "Create it there, or name another with --workspace.",
            )
        path = op.path or self.path_with(op.program, workspace)
        program = _find(op.program, workspace, path)
        if program is None:
            where = f"from {workspace}" if "/" in op.program else f"on its PATH ({path})"
            raise Refusal(
                "no-program",
                f"{host_name()} has no program {quote(op.program)} that can be run {where}.",
                "Install it there, give its absolute path, or launch with --env PATH=...",
            )
        if not op.headless and not tmux.find(path):
            path = op.path or self.path_with("tmux", workspace)
            if not tmux.find(path):
                raise tmux.missing()
        return Resolved(program, workspace, path)

    def path_with(self, program: str, workspace: str = "/") -> str:
        """The user's PATH. Shells start slowly, so it is asked for again only if it lacks `program`."""
        with self._lock:
            if self._path is None or not _find(program, workspace, self._path):
                own = os.environ.get("PATH", os.defpath)
                login = _shell_path(own, login=True)
                self._path = _merged(login, own)
                # bash reads .bashrc in a login shell only if the profile says so.
                if not (login and _find(program, workspace, self._path)):
                    self._path = _merged(_shell_path(self._path, login=False), self._path)
            return self._path


def _from(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path)))


def _find(program: str, workspace: str, path: str) -> Optional[str]:
    """Links are not followed, since a virtual environment's Python goes by the name it is run under."""
    folders = os.pathsep.join(_from(workspace, folder) for folder in path.split(os.pathsep))
    return shutil.which(_from(workspace, program) if "/" in program else program, path=folders)


def _merged(*paths: str) -> str:
    folders = (folder for path in paths for folder in path.split(os.pathsep))
    return os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))


def _shell_path(before: str, login: bool) -> str:
    """An interactive shell's PATH, which is where nvm and mise put theirs. Empty if it does not say."""
    try:
        shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
        # Files, since a daemon that a start-up file leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as output:
            if login and shell.endswith("csh"):  # it takes -l only as its sole argument
                script.write(f"{_PRINT_PATH}\n".encode())
                script.seek(0)
                arguments = ["-l"]
            else:
                arguments = ["-l"] * login + ["-i", "-c", _PRINT_PATH]
            asked = subprocess.Popen(
                [shell, *arguments],
                stdin=script,
                stdout=output,
                stderr=subprocess.DEVNULL,
                cwd=os.path.expanduser("~"),
                env={**tmux.inherited(), "PATH": before},
                start_new_session=True,
            )
            try:
                asked.wait(_SHELL_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(asked.pid, signal.SIGKILL)
                asked.wait()
            output.seek(max(0, os.fstat(output.fileno()).st_size - 1024 * 1024))
            found = re.search("^runbus-path=(.*)$", output.read().decode(errors="replace"), re.MULTILINE)
    except (OSError, KeyError):
        return ""
    return found[1] if found else ""
