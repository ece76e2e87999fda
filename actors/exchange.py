"""The state machine of one spool's exchange. It does no I/O; docs/exchange.md has the theory.

`state` names the step that the driver (`spool.py`) is to perform. The driver reports the outcome through
`committed`, `replied`, `published`, `done` or `failed`, and that moves the machine on.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from ..rules.link.wire import (
    BATCH,
    ITEM_ID,
    AgentResponse,
    Ahead,
    DeliveryReport,
    Exchange,
    Exchanged,
    Item,
    ProcessState,
    Verdict,
)
from ..rules.mail import TRANSFERRING
from ..rules.refusal import Refusal
from ..rules.states import FINAL
from ..store.agents.exchanges import Offer
from ..store.db.sql import Row
from ..store.sending.admission import Published

# Each state, and those that may follow it. Any step may also end the round, through one of `_ENDS`.
TRANSITIONS: dict[str, tuple[str, ...]] = {
    "idle": ("committing",),
    "committing": ("starting", "parking", "stopping", "sealing", "exchanging", "final"),
    "starting": ("exchanging",),
    "parking": ("exchanging",),
    "stopping": ("exchanging",),
    "sealing": ("committing",),
    "exchanging": ("publishing", "gathering", "committing", "sealing", "refilling", "diverged"),
    "publishing": ("committing", "sealing"),
    "gathering": ("committing",),
    "refilling": ("committing",),
    "backing-off": (),
    "diverged": (),
}
_ENDS = ("idle", "backing-off")

MOST_REPEATS = 32
_LONGEST_LEAP = 2**40  # of a spool's stamp, in one reply


@dataclass(frozen=True)
class Settlement:
    """What the next commit records besides the reply's reports. `process` is set only if it is to change."""

    waiting: str | None
    clear_trouble: bool
    stopped: bool
    process: ProcessState | None


class ExchangeMachine:
    """Decides a spool's next step. `launch` and `offer` are from the last commit, `reply` from the node."""

    launch: Row
    offer: Offer
    reply: Exchanged
    trouble: Refusal

    def __init__(self) -> None:
        self.state = "idle"
        self.stop: Literal["unasked", "asked", "answered", "sealed"] = "unasked"
        self.due = False  # woken since the last commit began
        self.failures = 0  # since the last good exchange
        self.settlement: Settlement | None = None
        self._link: object = None
        self._retry = False  # the next exchange asks for the outbox, even if it waits
        self._outbox = Published([])
        self._receipts: list[DeliveryReport] = []
        self._recorded: list[str] = []
        self._answers: list[AgentResponse] = []
        self._early: list[Verdict] = []  # on items that came ahead of an exchange
        self._stamp: int | None = None  # the highest that the last commit knew

    def outbox_waits_for(self, code: str) -> bool:
        waiting = self._outbox.waiting
        return bool(waiting and waiting.code == code and self.state != "final")

    # Events that may come in any state

    def wake(self, *, retry: bool = False) -> None:
        self.due = True
        self._retry |= retry

    def queue_answer(self, answer: AgentResponse) -> None:
        self._answers.append(answer)

    def fits(self, ahead: Ahead) -> bool:
        """Tell whether these items may be published beside the rounds. If not, an exchange brings them."""
        return self._stamp is not None and _is_outbox(ahead.items, ahead.stamp, self._stamp)

    def queue_verdicts(self, verdicts: list[Verdict]) -> None:
        """Keep verdicts for the next exchange. Any may be dropped, since the node then repeats the item."""
        self._early = verdicts

    def stop_answered(self) -> None:
        if self.stop == "asked":
            self.stop = "answered"

    # The steps of a round

    def begin(self, link: object) -> bool:
        """Begin a round, if one is due or the link is new. The link is only compared with the last."""
        if link is not self._link:
            self._link, self.stop = link, "sealed" if self.stop == "sealed" else "unasked"
            self.wake(retry=True)
        if not self.due or self.state == "final":
            return False
        self.due, self._refilled, self._repeats = False, False, 0
        self._last: Exchanged | None = None
        self._commit(more=True)
        return True

    def committed(self, launch: Row, offer: Offer) -> None:
        if self.settlement:
            self._receipts = self.reply.receipts  # acknowledged only now that they are committed
            self._recorded = [each.name for each in self.reply.reports]
        self.launch, self.offer, self._stamp = launch, offer, launch["stamp"]
        stopping = launch["state"] == "stopping"
        if launch["state"] in FINAL:
            self._move("final")
        elif stopping and self.stop == "unasked":
            self._move("stopping")
        elif stopping and self.stop == "answered":
            self._move("sealing")
        elif not stopping and launch["started"] < launch["attempt"]:
            self._move("starting")
        elif launch["parking"] == "asked":
            self._move("parking")
        else:
            self._exchange_if_needed()

    def request(self) -> Exchange:
        """Return the exchange to send. Its acknowledgements, verdicts and answers are sent only once."""
        offer, waiting = self.offer, self._outbox.waiting
        self._request = Exchange(
            self.launch["name"],
            store=offer.store,
            ask=[*offer.ask],
            cancel=[*offer.cancel],
            acknowledge=self._receipts,
            verdicts=self._outbox.verdicts or self._early,
            answers=self._answers[:BATCH],
            waiting=waiting.message if waiting and not self._retry else None,
            wake=[*offer.wake],
            paused=bool(self.launch["paused"]),
            clock=offer.clock,
            stamp=self.launch["stamp"],
            hashes=offer.hashes,
            recorded=self._recorded,
        )
        self._retry, self._receipts, self._answers = False, [], self._answers[BATCH:]
        self._outbox, self._early, self._recorded = Published([], waiting), [], []
        return self._request

    def replied(self, reply: Exchanged) -> None:
        """Take the node's reply. Raises `bad-node`, and changes nothing, if it does not fit the request."""
        _check(self._request, reply)
        self.reply = reply
        if self._request.waiting is not None:
            self.published(self._outbox)
        elif reply.outbox:
            self._move("publishing")
        else:
            self.published(Published([]))

    def published(self, outbox: Published) -> None:
        was_full, self._outbox = self.outbox_waits_for("capacity"), outbox
        if self.outbox_waits_for("capacity") and not was_full:
            self._retry = True  # capacity may be freed before the driver listens for that
        # Each exchange costs a commit, so a node that is stuck must not be asked as fast as it can answer.
        reply = replace(self.reply, stamp=0)
        pending = reply.holds or reply.receipts or reply.outbox or reply.reports or reply.more
        self._repeats = self._repeats + 1 if pending and reply == self._last and not outbox.waiting else 0
        self._last = reply
        if self._repeats > MOST_REPEATS:
            self._back_off(_bad_node("The node repeats itself, with no progress."))
        elif self.offer.store and not (
            self.offer.more or reply.outbox or reply.requests or reply.reports or reply.more
        ):
            self._move("gathering")
        else:
            self._settle()

    def done(self) -> None:
        """Move on from a step that succeeded and has no result."""
        match self.state:
            case "starting" | "parking":
                self._move("exchanging")
            case "stopping":
                self.stop = "asked"
                self._exchange_if_needed()
            case "sealing":
                self.stop = "sealed"
                self._commit(more=True)
            case "gathering":
                self._settle()
            case "refilling":
                self._commit(more=True)
            case "backing-off":
                self.wake(retry=True)
                self._move("idle")
            case _:  # diverged
                self._move("idle")

    def failed(self, refusal: Refusal) -> None:
        exchanging = self.state == "exchanging"
        if self.state == "sealing":
            self.stop = "unasked"
        if refusal.code == "link-lost":
            self._move("idle")
        elif exchanging and refusal.code == "diverged":
            self.trouble = refusal
            self._move("diverged")
        elif (exchanging or self.state == "publishing") and self.stop in ("asked", "answered"):
            # The stop may have yet to make the spool, and no trouble may keep it from being recorded.
            self._move("sealing")
        elif exchanging and refusal.code == "spool-behind" and not self._refilled:
            self.stop, self._refilled, self._retry = "unasked", True, True
            self._move("refilling")
        else:
            self._back_off(refusal)

    def _exchange_if_needed(self) -> None:
        self._move("exchanging" if self._more or self.offer else "idle")

    def _settle(self) -> None:
        launch, reply, process, waiting = self.launch, self.reply, self.reply.process, self._outbox.waiting
        if process.attempt < launch["started"]:
            detail = "Its node's folder is older than its start."
            process = ProcessState(launch["started"], "unknown", detail=detail)
        known = (launch["state"], launch["detail"], launch["presence"], launch["origin"])
        heard = (process.state, process.detail, process.presence, process.origin or launch["origin"])
        stopping = launch["state"] == "stopping"
        sending = reply.outbox or (waiting and waiting.message == TRANSFERRING)
        exit_is_early = process.state == "exited" and (sending or reply.reports or reply.more)
        recovered = self.failures > 0 and self.stop in ("unasked", "sealed")  # it may be the stop that fails
        if recovered:
            self.failures = 0
        unfinished = bool(reply.outbox or reply.receipts or reply.reports or reply.more)
        settlement = Settlement(
            waiting.message if waiting else None,
            recovered and stopping,
            self.stop == "sealed" and not (unfinished or waiting),
            None if stopping or exit_is_early or heard == known else process,
        )
        self._commit(settlement, more=unfinished or self.due or bool(self._answers))
        self.due = False  # from here on, a wake is either seen by this commit or begins another round

    def _commit(self, settlement: Settlement | None = None, *, more: bool) -> None:
        """Commit next. With `more`, an exchange follows even if the store offers nothing."""
        self.settlement, self._more = settlement, more
        self._move("committing")

    def _back_off(self, refusal: Refusal) -> None:
        self.trouble, self.failures = refusal, self.failures + 1
        self._move("backing-off")

    def _move(self, state: str) -> None:
        assert state in TRANSITIONS[self.state] or state in _ENDS, f"{self.state} cannot lead to {state}"
        self.state = state


def _check(exchange: Exchange, reply: Exchanged) -> None:
    """Refuse a reply that does not fit its request. What a node says is untrusted."""
    asked = sorted([*(message.id for message in exchange.store), *exchange.ask, *exchange.cancel])
    cancelled = (report for report in reply.holds if report.message in exchange.cancel)
    if (
        sorted(report.message for report in reply.holds) != asked
        or any(report.state in ("absent", "node-stored") for report in cancelled)
        or not _is_outbox(reply.outbox, reply.stamp, exchange.stamp)
        or max(len(reply.receipts), len(reply.requests), len(reply.reports)) > BATCH
        or any(len(each.name) > 255 for each in reply.reports)
    ):
        raise _bad_node("The node's reply does not fit the exchange.")


def _is_outbox(items: list[Item], stamp: int, known_stamp: int) -> bool:
    return (
        0 <= stamp < min(known_stamp + _LONGEST_LEAP, 2**62)
        and len(items) <= BATCH
        and all(re.fullmatch(f"{ITEM_ID} [0-9a-f]{{64}}", f"{item.id} {item.digest}") for item in items)
    )


def _bad_node(cause: str) -> Refusal:
    return Refusal("bad-node", cause, "Run `runbus doctor`.")
