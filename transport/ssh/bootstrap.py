"""Starts the helper on a node, given only `sh`. Everything goes over stdin, so no login shell parses it.

Each side sends only when the other has asked, so no reader can buffer what is meant for the next one.
"""

import asyncio
import re
import shlex
from pathlib import Path

from ...rules.refusal import Refusal, quote
from .bundle import bundle
from .pipe import Pipe, excerpt

DEFAULT_NODE_DIR = "~/.local/state/runbus-node"
PYTHONS = ["python3", *(f"python3.{minor}" for minor in range(14, 8, -1)), "python"]
MAX_NOISE_BYTES = 1024 * 1024
BOOTSTRAP_SECONDS = 60

_MARKER = "runbus-bootstrap:"
_SIGNAL = re.compile(rf"\n{_MARKER}([a-z-]{{1,20}})\n".encode())
_FIRST_STAGE = Path(__file__).with_name("first_stage.py").read_text()


def _script(python: str | None, stage_bytes: int) -> bytes:
    if python and python.startswith("~/"):
        candidates = '"$HOME"/' + shlex.quote(python[2:])
    else:
        candidates = shlex.join([python] if python else PYTHONS)
    loader = f'import os,sys;os.write(1,b"\\n{_MARKER}stage\\n");exec(sys.stdin.buffer.read({stage_bytes}))'
    return f"""{{
for python in {candidates}; do
  if "$python" -I -S -c 'import sys;sys.exit(sys.version_info<(3,9))' </dev/null >/dev/null 2>&1; then
    exec "$python" -I -S -c '{loader}' runbus-helper
  fi
done
printf '\\n{_MARKER}no-python\\n'; exit
}}
""".encode()


class Bootstrap:
    """The controller's side of starting a helper. It listens at once, so create it before the pipe opens."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._output = bytearray()
        self._changed = asyncio.Event()
        pipe.on_data = self._receive
        pipe.on_end = lambda reason: self._changed.set()

    def _receive(self, data: bytes) -> None:
        if len(self._output) <= MAX_NOISE_BYTES:
            self._output += data
        self._changed.set()

    async def _next_signal(self) -> bytes:
        """Return the first stage's next marker word, skipping whatever the shell's start-up files print."""
        while not (found := _SIGNAL.search(self._output)):
            if len(self._output) > MAX_NOISE_BYTES:
                raise self._failure(f"the login printed over {MAX_NOISE_BYTES} bytes")
            if self._pipe.ended:
                raise self._failure(self._pipe.ended)
            self._changed.clear()
            await self._changed.wait()
        word = bytes(found[1])
        self._output = self._output[found.end() :]
        return word

    def _failure(self, reason: str) -> Refusal:
        printed = excerpt(self._output.decode(errors="replace"))
        said = self._pipe.complaint() or (printed and f"It printed: {printed}")
        return Refusal(
            "node-unreachable",
            f"The helper did not start: {reason}. {said}".strip(),
            "" if said else "Check that `echo 'echo ok' | ssh HOST sh` prints ok.",
        )

    async def run(self, python: str | None, node_dir: str | None) -> None:
        """Send the first stage, and the bundle if the node lacks it. Return once the helper is ready."""
        digest, data = bundle()
        arguments = (_MARKER, node_dir or DEFAULT_NODE_DIR, digest, len(data))
        stage = f"{_FIRST_STAGE}\nmain{arguments!r}\n".encode()
        replies = {b"stage": stage, b"send": data}
        self._pipe.write(_script(python, len(stage)))
        try:
            async with asyncio.timeout(BOOTSTRAP_SECONDS):
                while (word := await self._next_signal()) in replies:
                    self._pipe.write(replies.pop(word))
        except TimeoutError:
            raise self._failure(f"no answer in {BOOTSTRAP_SECONDS} s") from None
        if word == b"no-python":
            raise Refusal(
                "no-python",
                f"The node has no Python 3.9 or later {f'at {quote(python)}' if python else 'on its PATH'}.",
                "Install one there, or give its path with --python.",
            )
        if word != b"ready":
            raise self._failure(f"it answered {quote(word.decode())} out of turn")
