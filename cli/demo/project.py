"""The operator's clone in the demo: a repository made from `examples/`."""

import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...rules.refusal import Refusal

SOURCE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Tests:
    ran: int
    failed: int

    def __str__(self) -> str:
        return f"{self.failed} of {self.ran} tests fail" if self.failed else f"all {self.ran} tests pass"


class Project:
    def __init__(self, path: Path, environment: Mapping[str, str]) -> None:
        self.path, self._environment = path, environment
        shutil.copytree(SOURCE / "examples", path, ignore=shutil.ignore_patterns("__*"))
        (path / ".gitignore").write_text("*.log\n")
        self.git("init")
        self.git("add", ".")
        self.git("commit", "--message", "Add failing tests")

    def git(self, *arguments: str) -> str:
        return self._output("git", "-c", "user.name=you", "-c", "user.email=you@example.org", *arguments)

    def runbus(self, *arguments: str) -> str:
        return self._output(sys.executable, "-m", "runbus.cli", *arguments)

    def test(self) -> Tests:
        report = self._run(sys.executable, "-B", "-m", "unittest").stderr
        if not (ran := re.search(r"^Ran (\d+) test", report, re.MULTILINE)):
            raise Refusal("demo-failed", f"The project's tests did not run:\n{report}")
        return Tests(int(ran[1]), len(re.findall(r"^(?:ERROR|FAIL): ", report, re.MULTILINE)))

    def _output(self, *command: str) -> str:
        done = self._run(*command)
        if done.returncode:
            raise Refusal("demo-failed", f"A command of the demo failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.path,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
