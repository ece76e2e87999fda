"""An agent's everyday calls on a hub that is nearly full."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path

from runbus.rules.draft import reply_draft

from ..arrivals import Copy, exactly_once
from ..callers import Line, in_turns
from ..cluster import RUN, cluster, room
from ..load import BatchLoad
from ..peers import Inboxes
from ..prose import prose
from ..registry import Figure, Outcome, Trial, comparison, number, ratio, worst
from .throughput import BODY_BYTES, CLIENTS, READERS

FEW, OWN, _TURNS = 100, 20, 200


class _Stocked:
    """A hub with so many unread messages. One reader holds 20, and the others share the rest."""

    def __init__(self, stack: ExitStack, folder: Path, count: int) -> None:
        self.bus = bus = stack.enter_context(cluster(folder, 0, **room(count + 3 * _TURNS)))
        tokens, readers = [agent.token for agent in bus.join(2)], bus.join(1 + READERS)
        sent: list[Copy] = []
        for group, many in ((readers[:1], OWN), (readers[1:], count - OWN)):
            load = BatchLoad(bus.hub.url, tokens, [agent.name for agent in group], many, BODY_BYTES)
            load.run()
            sent += load.sent()
        self.arrived = exactly_once(sent, bus.inboxes(readers))
        self.quiet, self.busy = (self._calls(each.token) for each in readers[:2])

    def _calls(self, token: str) -> dict[str, Callable[[], object]]:
        line = Line.bearing(self.bus.hub.url, token)
        mail = line("/v1/inbox")
        ids = cycle(each["id"] for each in mail)
        return {
            "unread count": partial(line, "/v1/inbox/count"),
            "inbox": partial(line, "/v1/inbox"),
            "search": partial(line, f"/v1/search?q={mail[0]['body']['text'].split()[1]}"),
            "reply": lambda: line(f"/v1/runs/{RUN}/messages", reply_draft(next(ids), prose(200))),
        }


@comparison
def stored(trial: Trial) -> Outcome:
    """Unread count, inbox, search and reply with 16,000 messages stored: beside 100, and agent-inbox."""
    many, turns = (640, 10) if trial.short else (16_000, _TURNS)
    with ExitStack() as stack:
        small, large = (_Stocked(stack, trial.folder / str(count), count) for count in (FEW, many))
        figures: list[Figure] = []
        for name in large.quiet:  # replies come last, since they mark mail as read
            times = in_turns({many: large.quiet[name], FEW: small.quiet[name]}, turns)
            figures.append(ratio(name, *times.values(), "ms"))
        figures.append(worst(f"time with {many:,} stored, to {FEW}", figures, at_most=1.5))
        theirs = _peer_calls(stack, trial.folder / "peer", many) if trial.peers else {}
        for name in ("unread count", "reply"):
            ours = in_turns({name: large.busy[name]}, turns)[name]
            figures.append(Figure(f"{name} with {many // READERS:,} unread", ours, "ms"))
            if theirs:
                other = in_turns({name: theirs[name]}, turns, seconds=3)[name]
                shown = f"{name} with {many:,} stored: speed, to agent-inbox"
                basis = f"{number(ours)} against {number(other)} ms"
                floor = None if trial.short else 100  # the peer's time grows with its mail
                figures.append(Figure(shown, other / ours, "x", at_least=floor, basis=basis))
    work = f"{BODY_BYTES}-byte bodies, all unread, spread over {READERS} readers"
    return Outcome(work, figures, small.arrived + large.arrived, large.bus.raised)


def _peer_calls(stack: ExitStack, folder: Path, count: int) -> dict[str, Callable[[], object]]:
    peer = stack.enter_context(Inboxes(folder))
    peer.populate(CLIENTS, READERS)
    peer.rate(count, BODY_BYTES)
    peer.check()
    line, actor = peer.line(peer.readers[0]), f"/actors/{peer.readers[0]}"
    ids = cycle(each["id"].rpartition("/")[2] for each in line(f"{actor}/inbox")["items"])
    return {
        "unread count": partial(line, f"{actor}/inbox?view=count"),
        "reply": lambda: line(
            f"{actor}/outbox", {"type": "Note", "inReplyTo": next(ids), "content": prose(200)}
        ),
    }
