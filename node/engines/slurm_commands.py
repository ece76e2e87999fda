"""Runs Slurm's commands as the user's own terminal would find them, with none of the user's secrets."""

import os
import re
import subprocess
import threading
from fnmatch import fnmatchcase
from typing import Optional

from ...rules.refusal import Refusal
from ...rules.text.wrapper import printable
from ..launch import login_shell
from ..launch.environment import inherited

ASK_AGAIN = "Check Slurm with `scontrol ping` on the node. Its jobs go on while its controller is down."

_MAX_WORDS = 600
# Slurm stores a job's environment, so it gets only these. SQUEUE_* and SCANCEL_* would hide jobs.
_PASSED = """
    HOME USER LOGNAME SHELL PATH LANG LC_* TZ LD_LIBRARY_PATH KRB5CCNAME SLURM_CONF SLURM_CONF_SERVER SBATCH_*
"""
_WITHHELD = ("SBATCH_ARRAY_INX", "SBATCH_CLUSTERS", "SBATCH_ERROR", "SBATCH_INPUT", "SBATCH_WAIT")
_NO_ANSWER = "timed out|zero bytes|unable to contact|communication|connection|(send|receive) failure|message"


class Failure(Exception):
    """A command that failed. Its text is the command's own words."""

    def __init__(self, words: str, was_cut_short: bool = False) -> None:
        super().__init__(words)
        self.had_no_answer = was_cut_short or bool(re.search(_NO_ANSWER, words, re.IGNORECASE))
        self.may_have_acted = was_cut_short or (self.had_no_answer and "(connect failure)" not in words)

    def refusal(self, cause: str, remedy: str, field: str = "") -> Refusal:
        if self.had_no_answer:
            return Refusal("node-error", f"Slurm cannot be asked: {self}.", ASK_AGAIN)
        return Refusal("invalid" if field else "node-error", f"{cause}: {self}.", remedy, field=field)


class Commands:
    """Slurm's commands in one `folder`."""

    def __init__(self) -> None:
        self.folder = ""
        self._lock = threading.Lock()
        self._variables: Optional[dict[str, str]] = None

    def run(self, name: str, *arguments: str, seconds: int = 20) -> str:
        """Return what the command prints, or raise `Failure`."""
        try:
            done = subprocess.run(
                [os.path.join(self.folder, name), *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=os.path.expanduser("~"),
                env=self._environment(),
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{name} gave no answer within {seconds} s", was_cut_short=True) from None
        except OSError as error:
            raise Failure(f"{name} could not be run ({error.strerror})") from None
        if done.returncode:
            words = one_line((done.stderr or done.stdout).decode(errors="replace"))
            raise Failure(words or f"{name} ended with code {done.returncode}", done.returncode < 0)
        return done.stdout.decode(errors="replace")

    def for_another(self, name: str, *arguments: str) -> list[str]:
        """Return a command that finds the same cluster when it runs with another environment."""
        settings = [
            f"{key}={value}" for key, value in self._environment().items() if key.startswith("SLURM_CONF")
        ]
        return [*(["env", *settings] if settings else []), os.path.join(self.folder, name), *arguments]

    def _environment(self) -> dict[str, str]:
        with self._lock:
            if self._variables is None:
                answer = login_shell.ask(inherited())
                self._variables = {
                    name: value
                    for name, value in (answer.variables if answer else inherited()).items()
                    if name not in _WITHHELD and any(fnmatchcase(name, each) for each in _PASSED.split())
                }
            return self._variables


def one_line(printed: str) -> str:
    """Return the end of what a program printed, as part of a sentence."""
    lines = (line.strip().removesuffix(".") for line in printed.splitlines())
    return printable("; ".join(filter(None, lines))[-_MAX_WORDS:])
