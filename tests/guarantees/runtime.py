"""A runtime that the real bridge submits to. It takes a message, refuses it, or leaves that in doubt."""

import re

from runbus.node.adapters.adapter import RuntimeStatus
from runbus.node.adapters.bridge import PATIENCE_SECONDS, Bridge
from runbus.node.adapters.spool_queue import SpoolQueue
from runbus.node.launch.binding import SessionBinding
from runbus.node.layout import LaunchFolder
from runbus.rules.link.reports import Report, TurnReport
from runbus.rules.refusal import Refusal

from .machine import Killed, is_running

_FATES = [*["taken"] * 8, "refused", "lost", "unanswered", "killed"]


class Runtime:
    """`bridge` is None while its process is to be started again.

    Each message taken is a turn, whose last words are its number. A new bridge reports them all again.
    """

    def __init__(self, agent, ledger, chance):
        self._agent, self._ledger, self._chance = agent, ledger, chance
        self._session = set()
        self._fates = _FATES
        self._reported = 0
        self.bridge = None

    @property
    def turns(self):
        return len(self._session)

    def step(self, spool):
        if not self.bridge:
            self._reported = 0
            self.bridge = Bridge(self, SpoolQueue(spool, SessionBinding(LaunchFolder(spool), 1)))
        return self.bridge.step()

    def drain(self, spool, world):
        """With no more faults, step until the bridge is idle and has lost patience with what is unproved."""
        self._fates = ["taken"]
        for pause in (0, PATIENCE_SECONDS + 1, 1) if is_running(spool) else ():
            world.settle(pauses=[pause / 2] * 2)
            while self.step(spool) == 0:
                pass

    def look(self):
        return RuntimeStatus("s", "idle", True)

    def submit(self, submission):
        fate = self._chance.choice(self._fates)
        if fate == "refused":
            raise Refusal("runtime", "No.")
        if fate != "lost":
            self._session.add(submission)
            self._ledger.submitted[re.search(r"\bm\d+\b", submission.text)[0], self._agent] += 1
        if fate != "taken":
            raise Killed if fate == "killed" else OSError

    def reports(self):
        numbers, self._reported = range(self._reported + 1, self.turns + 1), self.turns
        return [Report(f"turn-{each}", 1, TurnReport("completed", str(each))) for each in numbers]

    def proves(self, submission):
        return submission in self._session
