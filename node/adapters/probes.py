"""Short runs of a program, to learn something before the runtime starts."""

import re
import subprocess
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Optional

from ...rules.link.launches import LaunchRecord
from ..launch.process_group import end_group
from .adapter import StartContext, Unsupported

_HELP_SECONDS = 30
# As commander and clap list an option: `  -m, --model <MODEL>`. Descriptions are indented further.
_OPTION = r"(?m)^ {2,6}(-[\w-]+(?:, -[\w-]+)*)([ =]?[<\[][^>\]]*[>\]]+\.*)?"


class HelpText:
    """The output of `--help` for the program, or for its subcommand `under`."""

    def __init__(self, record: LaunchRecord, env: dict[str, str], under: str = "") -> None:
        command = [record.command[0], *under.split(), "--help"]
        self._asked = " ".join(command)
        self._text: Optional[str] = None
        probe = short_lived(command, record.workspace, env, _HELP_SECONDS + 1, subprocess.STDOUT)
        with suppress(subprocess.TimeoutExpired), probe as process:
            self._text = process.communicate(timeout=_HELP_SECONDS)[0].decode(errors="replace")

    def lacking(self, *words: str) -> Optional[Unsupported]:
        if self._text is None:
            return Unsupported(f"`{self._asked}` gave no answer")
        absent = [word for word in words if word not in self._text]
        return Unsupported(f"`{self._asked}` does not offer {' or '.join(absent)}") if absent else None

    def arities(self) -> dict[str, float]:
        """Return the most values that each listed flag takes."""
        return {
            name: float("inf") if "..." in value else bool(value)
            for names, value in re.findall(_OPTION, self._text or "")
            for name in names.split(", ")
        }


@contextmanager
def short_lived(
    command: list[str], workspace: str, env: dict[str, str], seconds: float, stderr: Optional[int] = None
) -> Generator["subprocess.Popen[bytes]", None, None]:
    """Yield a process on pipes. It is ended when the block is left or the time is up, so no read hangs."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, 0, stdin=pipe, stdout=pipe, stderr=stderr, cwd=workspace, env=env, start_new_session=True
    ) as process:
        timer = threading.Timer(seconds, end_group, [process])
        timer.start()
        try:
            yield process
        finally:
            timer.cancel()
            end_group(process)


def notice(context: StartContext, env: dict[str, str], *, with_claims: bool) -> str:
    """Return who the agent is and how much mail waits, for a runtime that has no hooks to ask with.

    Its claimed tasks come from the hub, which answers only once the runtime has been started.
    """
    command = [context.tool, "notice", "--format", "text"]
    hook = b"" if with_claims else b'{"source": "startup"}'
    return subprocess.run(command, input=hook, capture_output=True, env=env).stdout.decode().strip()
