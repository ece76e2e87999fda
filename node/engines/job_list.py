"""One question about all of a node's jobs, asked no more often than it must be."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Optional

from ...rules.refusal import Refusal

_FIRST_ANSWER_SECONDS = 2


@dataclass(frozen=True)
class JobStatus:
    """What an engine says of one job.

    `reason` is a sentence. For a queued job it begins like "Slurm job 7 is queued", which the hub takes as
    no cause for concern. An ended job has one if something other than its own command ended it, such as
    a time limit, and then counts as a failure whatever that command's exit code.
    """

    state: Literal["queued", "running", "ended"]
    id: Optional[str] = None
    reason: Optional[str] = None
    exit_code: Optional[int] = None


@dataclass(frozen=True)
class Answer:
    """The jobs by name, or the `problem` that kept them from being listed. `asked` is a monotonic time."""

    asked: float
    jobs: dict[str, JobStatus]
    problem: Optional[Refusal] = None


class JobList:
    """Shares each answer among all who need one. Questions are at least `gap` seconds apart."""

    def __init__(self, ask: Callable[[], dict[str, JobStatus]], gap: float) -> None:
        self._ask, self._gap = ask, gap
        self._changed = threading.Condition()
        self._answer: Optional[Answer] = None
        self._asking_since: Optional[float] = None

    def latest(self, wanted_after: float) -> Optional[Answer]:
        """Return the last answer, and have a new one fetched if it was asked for before that time.

        Only the very first is waited for, and not for long.
        """
        with self._changed:
            if self._answer is None or self._answer.asked < wanted_after:
                began = self._begin()
                left = began + _FIRST_ANSWER_SECONDS - time.monotonic()
                self._changed.wait_for(lambda: self._answer, max(0, left))
            return self._answer

    def fresh(self) -> Answer:
        """Wait for an answer that is asked for after this call."""
        now = time.monotonic()
        with self._changed:
            while self._answer is None or self._answer.asked < now:
                self._begin()
                self._changed.wait()
            return self._answer

    def _begin(self) -> float:
        if self._asking_since is None:
            self._asking_since = time.monotonic()
            threading.Thread(target=self._fetch, daemon=True).start()
        return self._asking_since

    def _fetch(self) -> None:
        if self._answer:
            time.sleep(max(0, self._answer.asked + self._gap - time.monotonic()))
        asked = time.monotonic()
        try:
            answer = Answer(asked, self._ask())
        except Refusal as refusal:
            answer = Answer(asked, {}, refusal)
        except Exception as error:  # those who wait must get an answer
            answer = Answer(asked, {}, Refusal("node-error", f"Its jobs could not be listed: {error!r}."))
        with self._changed:
            self._answer, self._asking_since = answer, None
            self._changed.notify_all()
