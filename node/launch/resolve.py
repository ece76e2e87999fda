"""Finding a launch's program and workspace the way the user's own terminal would."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from threading import Lock
from typing import Optional

from ...rules.link.launches import NO_PROGRAM_REMEDY, NO_WORKSPACE_REMEDY, Resolve, Resolved
from ...rules.refusal import Refusal, quote
from ..layout import host_name
from . import login_shell
from .environment import inherited


class Resolver:
    def __init__(self, home: str) -> None:
        self.home = home
        self._lock = Lock()
        self._path: Optional[str] = None

    def workspace(self, op: Resolve) -> str:
        """Return the launch's folder. Refuse if it is missing, or the git that a checkout needs."""
        workspace = _from(os.path.expanduser("~"), op.workspace or "~")
        if not os.path.isdir(workspace):
            raise Refusal(
                "no-workspace",
                f"There is no folder {quote(workspace)} on {host_name()}.",
                NO_WORKSPACE_REMEDY,
            )
        if op.checkout:
            from ...rules.git.runner import require_git

            require_git()
        return workspace

    def resolve(self, op: Resolve) -> Resolved:
        workspace = self.workspace(op)
        path = op.path or self.path_with(op.program, workspace)
        name, arguments = op.program, list[str]()
        if "/" not in name and not _find(name, workspace, path):
            name, *arguments = _alias(name) or [name]
        in_checkout = op.checkout and "/" in name and not name.startswith(("/", "~"))
        program = name if in_checkout else _find(name, workspace, path)
        if program is None:
            where = f"from {workspace}" if "/" in name else f"on its PATH ({path})"
            raise Refusal(
                "no-program",
                f"{host_name()} has no program {quote(name)} that can be run {where}.",
                NO_PROGRAM_REMEDY,
            )
        return Resolved(program, workspace, path, arguments, os.path.realpath(workspace), self.home)

    def path_with(self, program: str, workspace: str = "/") -> str:
        """Return the user's PATH. Shells start slowly, so it is cached unless it lacks `program`."""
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
    """Return the program's path. Links are kept, since a virtual environment's Python depends on its own."""
    folders = os.pathsep.join(_from(workspace, folder) for folder in path.split(os.pathsep))
    return shutil.which(_from(workspace, program) if "/" in program else program, path=folders)


def _merged(*paths: str) -> str:
    folders = (folder for path in paths for folder in path.split(os.pathsep))
    return os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))


def _shell_path(before: str, login: bool) -> str:
    """Return the PATH that the user's shell sets, or "" if it does not answer."""
    answer = login_shell.ask({**inherited(), "PATH": before}, login=login)
    return answer.variables.get("PATH", "") if answer else ""


def _alias(name: str) -> list[str]:
    """Expand a shell alias into words. They are stored, so an alias that needs a shell is refused."""
    answers = (login_shell.ask(inherited(), login=login) for login in (True, False))
    text = next(filter(None, (answer and answer.alias(name) for answer in answers)), "")
    text = re.sub(r"\$(HOME\b|\{HOME\})", lambda _: os.path.expanduser("~"), text)
    with suppress(ValueError):
        if not re.search(r"^\s*\w+=|[$`;|&<>*!]", text):
            return [os.path.expanduser(word) for word in shlex.split(text)]
    raise Refusal(
        "no-program",
        f"On {host_name()}, {quote(name)} is an alias that needs a shell, and none runs the command.",
        "Launch the program that it stands for, and give its variables with --env.",
    )
