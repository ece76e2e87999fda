"""A check's own process: it prepares the tree, runs the commands in time, and writes the verdict."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Optional

from ...rules.git.runner import Git
from ...rules.refusal import Refusal
from ...rules.shapes import encode, load, parse
from ...rules.work.landings import OUTPUT_CHARACTERS, CheckVerdict
from ..disk import exists, publish
from ..launch.environment import moved_to_job
from ..launch.process_group import end_group, start_group
from ..launch.processes import end_marked
from ..notify_fifo import NotifyFifo
from .check_tree import prepare
from .checks import Order, Outcome, wanted_in
from .copied import copy_in

if TYPE_CHECKING:
    from .contained import CheckContainer

_MARK = "RUNBUS_CHECK"
_RESCAN_SECONDS = 2  # in a job, where the helper's FIFO does not reach
_GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class _Withdrawn(Exception):
    """The check was ended from outside, so it has no verdict."""


def main(folder: str) -> None:
    check = _Check(folder, load(Order, parse(sys.stdin.buffer.read())))
    with suppress(_Withdrawn):
        try:
            outcome = Outcome(check.run())
        except (OSError, ValueError, Refusal) as error:
            outcome = Outcome(trouble=str(error))
        publish(folder, f"{folder}/verdict", encode(outcome))


class _Check:
    def __init__(self, folder: str, order: Order) -> None:
        self._folder, self._order = folder, order
        self._changed = NotifyFifo(f"{folder}/changed")
        self._signalled = False
        self._output = b""
        self._container: Optional[CheckContainer] = None
        signal.signal(signal.SIGTERM, self._on_signal)

    def run(self) -> CheckVerdict:
        job, mark = self._order.job, f"{_MARK}={self._folder}"
        end_marked(mark)  # what a check left whose process was killed
        tree = self._prepare()
        deadline = time.monotonic() + job.seconds
        try:
            copy_in(tree, job.copied)
            if job.setup and (status := self._command(job.setup, tree, deadline)) != 0:
                return CheckVerdict(job.commit, "set-up", status, self._end_of_output())
            status = self._command(job.command, tree, deadline)
            return CheckVerdict(job.commit, "check", status, self._end_of_output())
        finally:
            end_marked(mark)
            for each in job.copied:
                path = os.path.join(os.path.realpath(tree), each.path)
                with suppress(OSError):
                    if os.path.realpath(path) == path:
                        os.unlink(path)

    def _prepare(self) -> str:
        order = self._order
        if not order.contained:
            return prepare(order.objects, self._folder, order.job.commit)
        from .contained import check_container

        store = Git(os.path.dirname(order.objects), foreign=True)
        self._container = container = check_container(order.contained, store, order.job, self._folder)
        container.end()
        return prepare(container.objects, container.folder, order.job.commit)

    def _command(self, command: str, tree: str, deadline: float) -> Optional[int]:
        """Run a shell command, end its process group, and return its status, or None at the deadline."""
        self._check_wanted()
        # GIT_DIR and the like would point the check at another repository.
        env = {name: it for name, it in self._order.env.items() if name not in _GIT_LOCATIONS}
        env = moved_to_job(env) if self._order.in_job else env
        enter = self._container.enter if self._container else []
        reading, writing = os.pipe()
        try:
            leader = start_group(
                [*enter, "/bin/sh", "-c", command], {**env, "PWD": tree, _MARK: self._folder}, writing, tree
            )
        finally:
            os.close(writing)
        self._output = b""
        reader = threading.Thread(target=self._keep_end, args=[reading], daemon=True)
        reader.start()
        threading.Thread(target=lambda: (leader.wait(), self._changed.wake()), daemon=True).start()
        try:
            while (status := leader.returncode) is None and (left := deadline - time.monotonic()) > 0:
                self._changed.wait(min(left, _RESCAN_SECONDS) if self._order.in_job else left)
                self._check_wanted()
        finally:
            end_group(leader)
            if self._container:
                self._container.end()
        reader.join(1)  # a process that left the group may still hold the pipe
        self._check_wanted()  # a stop signals the command too, and that is no verdict
        return 128 - status if status and status < 0 else status

    def _keep_end(self, descriptor: int) -> None:
        while piece := os.read(descriptor, 65536):
            self._output = (self._output + piece)[-OUTPUT_CHARACTERS:]

    def _end_of_output(self) -> str:
        return self._output.decode(errors="replace")

    def _check_wanted(self) -> None:
        is_stopped = self._container and exists(self._container.launch.stopped)
        if self._signalled or is_stopped or wanted_in(self._folder) != self._order.wanted:
            raise _Withdrawn

    def _on_signal(self, *_: object) -> None:
        self._signalled = True
        self._changed.wake()
