"""Submits mail to the Claude Code that started this process, as an unrelated process would.

Claude Code trusts what its own descendants write to its inbox, and skips the question that it would put to
its user. Mail is someone else's words, so each submission is made by this module run as an orphan.
"""

import json
import os
import subprocess
import sys
import time

from ...node.adapters.adapter import RuntimeInput
from ...node.adapters.claude.window import Window, config_folder
from ...rules.link.reports import Answer
from ...rules.refusal import Refusal
from ...rules.shapes import encode


class OwnWindow(Window):
    def __init__(self) -> None:
        # Variables are inherited from any window above this one, so only the parent counts as its own.
        parent = os.getppid()
        super().__init__(
            config_folder(os.environ), lambda entry: entry["pid"] == parent, time.time(), turns_only=True
        )

    def answer(self, answer: Answer) -> bool:
        return False  # it reports no prompts

    def interrupt(self) -> bool:
        raise Refusal("no-adapter", "Only its user can interrupt a joined window.")

    def submit(self, submission: RuntimeInput) -> None:
        try:
            child = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd="/",  # or -m would import from the workspace
                env={name: value for name, value in os.environ.items() if not name.startswith("CLAUDE")},
                start_new_session=True,
            )
        except OSError as error:
            raise Refusal("runtime", f"No process could be started to submit it: {error}.") from None
        child.wait()  # the one that it leaves behind is now an orphan
        answer, _ = child.communicate(encode([self._socket, *submission]))
        if not answer:
            raise OSError("the submission's outcome is unknown")
        if cause := json.loads(answer):
            raise Refusal("runtime", cause)

    def submit_from_stdin(self) -> None:
        """Submit from the orphan. Print null, or why the runtime certainly did not take it."""
        self._socket, *fields = json.load(sys.stdin.buffer)
        try:
            super().submit(RuntimeInput(*fields))
        except Refusal as refusal:
            print(json.dumps(refusal.message))
        else:
            print(json.dumps(None))


if __name__ == "__main__" and not os.fork():
    OwnWindow().submit_from_stdin()
