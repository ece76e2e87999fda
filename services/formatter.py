"""Gets the trees of texts from a child process, and remembers them.

A parser in a thread would hold the interpreter's lock against the event loop, and could not be stopped.
The child starts with the first text that needs it, and ends when its input closes.
"""

import json
import selectors
import subprocess
import sys
import threading
import time
from collections import OrderedDict
from contextlib import suppress
from subprocess import PIPE

from loguru import logger

Source = tuple[str, str | None]  # a text, and its name if it is a file

PAGE_SECONDS = 0.2
_PATIENCE = 20  # seconds for one answer, on a machine that is very busy
_REMEMBERED_BYTES = 16 * 2**20
_NO_TREE = b"[]"


class Formatter:
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._asking = threading.Lock()
        self._trees: OrderedDict[Source, bytes] = OrderedDict()
        self._bytes = 0

    def trees(self, sources: list[Source]) -> dict[Source, bytes]:
        """Return as JSON the trees that are known, and those that can be made in a page's time. It blocks."""
        found = {each: tree for each in sources if (tree := self._trees.get(each))}
        missing = [each for each in dict.fromkeys(sources) if each not in found]
        if missing and self._asking.acquire(timeout=PAGE_SECONDS):
            try:
                deadline = time.monotonic() + PAGE_SECONDS
                for each in missing:
                    found[each] = self._trees.get(each) or self._remember(each, self._ask(each))
                    if time.monotonic() > deadline:
                        break
            finally:
                self._asking.release()
        return found

    def _remember(self, source: Source, tree: bytes) -> bytes:
        self._trees[source] = tree
        self._bytes += _size(source, tree)
        while self._bytes > _REMEMBERED_BYTES:
            self._bytes -= _size(*self._trees.popitem(last=False))
        return tree

    def _ask(self, source: Source) -> bytes:
        """Return a text's tree, or an empty one if the child fails on it."""
        try:
            if not self._child or self._child.poll() is not None:
                self._end_child()
                command = [sys.executable, "-P", "-m", "runbus.rules.formatted.trees"]
                self._child = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
            questions, answers = self._child.stdin, self._child.stdout
            assert questions and answers
            questions.write(json.dumps(source).encode() + b"\n")
            questions.flush()
            with selectors.DefaultSelector() as waiting:
                waiting.register(answers, selectors.EVENT_READ)
                if waiting.select(_PATIENCE) and (line := answers.readline()).endswith(b"\n"):
                    return line
            raise OSError("the formatter gave no answer")
        except OSError as error:
            logger.warning("A text is shown plain: {}", error)
            self._end_child()
            return _NO_TREE

    def _end_child(self) -> None:
        if self._child:
            with suppress(OSError), self._child as child:
                child.kill()
        self._child = None


def _size(source: Source, tree: bytes) -> int:
    return sys.getsizeof(source[0]) + len(tree) + 200  # with what an entry itself takes
