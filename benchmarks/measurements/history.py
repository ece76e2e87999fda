"""Whether any single operation grows with the mail that a hub has kept."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import takewhile
from pathlib import Path

from runbus.rules.draft import new_key, reply_draft
from support.hub import note

from ..arrivals import Copy, Void, exactly_once
from ..backlog import BODY_BYTES, RARE_WORD, backfill
from ..callers import Line, in_turns
from ..cluster import PATIENCE, RUN, cluster, room
from ..load import draft
from ..prose import prose
from ..registry import Figure, Outcome, Trial, measurement, ratio, worst

FEW, AGENTS, _TURNS = 1000, 8, 40
_RUN = f"/v1/runs/{RUN}"
# Pages are short enough to be full on both hubs. {newcomer} has no old mail, which would end a scan early.
# {old} never wrote to {stranger}. {first} and {last} are messages, {middle} and {end} are positions.
# The run `side` is small.
_AGENT_READS = {
    "unread count": "/v1/inbox/count",
    "inbox": "/v1/inbox",
    "peek": "/v1/messages/{first}",
    "thread": "/v1/messages/{first}/thread",
    "long thread": "/v1/messages/{last}/thread?limit=20",
    "search, rare word": f"/v1/search?q={RARE_WORD}",
    "search, common word": "/v1/search?q=the",
    "search, rare and common word": f"/v1/search?q=the+{RARE_WORD}",
    "search, prefix": "/v1/search?q=obj*&limit=5",
    "own receipts": f"{_RUN}/receipts?limit=20",
    "search, deep page": "/v1/search?q=the&before={middle}",
    "own unresolved receipts": f"{_RUN}/receipts?unresolved=true&limit=20",
    "roster": f"{_RUN}/agents",
    "ActivityStreams outbox": "/actors/{newcomer}/outbox",
    "ActivityStreams inbox": "/actors/{newcomer}/inbox",
}
_OPERATOR_READS = {
    "operator's search, rare word": f"/v1/search?q={RARE_WORD}",
    "status": "/v1/status",
    "metrics": "/metrics",
    "run": _RUN,
    "log": f"{_RUN}/messages?limit=20",
    "log, deep page": _RUN + "/messages?limit=20&after={middle}",
    "receipts, deep page": _RUN + "/receipts?limit=20&after={middle}",
    "search in a small run": "/v1/search?q=the&run=side",
    "unresolved receipts": f"{_RUN}/receipts?unresolved=true&limit=20",
    "wait for a sender": _RUN + "/wait?sender={newcomer}",
    "wait for a type": f"{_RUN}/wait?type=handoff",
    "wait for a sender and type": _RUN + "/wait?sender={old}&type=handoff",
    "plan to finish": f"{_RUN}/finish",
}
_CONSOLE_READS = {
    "overview": "/v1/overview",
    "traffic": "/v1/traffic",
    "feed": "/v1/feed",
    "feed of one sender": "/v1/feed?sender={newcomer}",
    "feed of one recipient": "/v1/feed?recipient={newcomer}",
    "feed of one type": "/v1/feed?type=handoff",
    "feed of one sender and type": "/v1/feed?sender={old}&type=handoff",
    "feed of one recipient and type": "/v1/feed?recipient={old}&type=handoff",
    "feed of a rare sender to one recipient": "/v1/feed?sender={newcomer}&recipient={old}",
    "feed of two busy agents who never met": "/v1/feed?sender={old}&recipient={stranger}",
    "feed of one sender in a small run": "/v1/feed?run=side&sender={old}",
    "feed of one recipient in a small run": "/v1/feed?run=side&recipient={old}",
    "feed, deep page": "/v1/feed?before={middle}",
    "summary": f"{_RUN}/summary",
    "glance": f"{_RUN}/glance",
    "threads": f"{_RUN}/threads",
    "threads, behind a long one": _RUN + "/threads?before={end}",
    "threads, deep page": _RUN + "/threads?before={middle}",
    "receipts of a long thread": _RUN + "/threads/{last}",
    "findings": f"{_RUN}/boards/findings",
    "findings, deep page": _RUN + "/boards/findings?limit=10&offset={findings}",
    "questions": f"{_RUN}/boards/questions",
    "pairs": f"{_RUN}/pairs",
}


class _Aged:
    """A hub whose one run holds so many read messages, and each operation as a call."""

    def __init__(self, stack: ExitStack, folder: Path, count: int) -> None:
        self.bus = bus = stack.enter_context(cluster(folder, 0, **room(count + 1000)))
        *old, newcomer, latecomer = bus.join(AGENTS + 2)
        backfill(bus, [agent.name for agent in old], count)
        self._agent, self._other = (Line.bearing(bus.hub.url, each.token) for each in old[:2])
        self._reader, self._sent = old[2], list[Copy]()
        operator = Line.bearing(bus.hub.url, bus.hub.token("watcher", "admin"))
        first = f"{old[0].name}-1"
        if [each["id"] for each in self._agent(_AGENT_READS["search, rare word"])] != [first]:
            raise Void("A search did not find the one message with the rare word.")

        client = bus.hub.client
        last = operator(f"/v1/feed?limit=1&sender={old[0].name}")[0]["message"]["id"]
        known = {"first": first, "last": last, "middle": count // 2, "end": count + 2}
        known |= {"old": old[0].name, "stranger": old[4].name, "newcomer": newcomer.name}
        known["findings"] = count // 40
        late = client.send(note(prose(BODY_BYTES), latecomer.name, reply_to=last), RUN).id
        self._small_run("side")
        self._launched = bus.hub.puppet(RUN)

        def reads(line: Line, paths: dict[str, str]) -> dict[str, Callable[[], object]]:
            return {name: partial(line, path.format(**known)) for name, path in paths.items()}

        to_read, to_cancel = (
            [self._other(f"{_RUN}/messages", draft(prose(BODY_BYTES), to)) for _ in range(1 + _TURNS)]
            for to in (old[0].name, old[3].name)
        )
        self.console = reads(operator, _CONSOLE_READS)
        self.calls = reads(self._agent, _AGENT_READS) | reads(operator, _OPERATOR_READS)
        self.calls |= {
            "long thread, for a latecomer": partial(
                Line.bearing(bus.hub.url, latecomer.token), f"/v1/messages/{late}/thread"
            ),
            "send": self._send,
            "reply": lambda: self._other(f"{_RUN}/messages", reply_draft(first, prose(BODY_BYTES))),
            "read": lambda: self._agent(f"/v1/messages/{to_read.pop()['id']}/read", {}),
            "cancel": lambda: self._other(
                f"/v1/deliveries/{to_cancel.pop()['deliveries'][0]['id']}/cancel", {}
            ),
            "invite and join": partial(bus.join, 1),
            "create and close a run": lambda: client.close_run(client.create_run(new_key()).id),
            "fill and archive a small run": lambda: client.archive(
                self._small_run(new_key()), str(folder / new_key())
            ),
            "replay a small run's events": self._replay,
            "launch and stop": lambda: client.stop_agent(bus.hub.puppet(RUN).name),
            "launched agent's send, wait and read": self._echo,
            "doctor": partial(operator, "/v1/doctor", {}),
        }

    def _send(self) -> None:
        text, to = prose(BODY_BYTES), self._reader.name
        self._sent.append(Copy(self._agent(f"{_RUN}/messages", draft(text, to))["id"], to, text))

    def _small_run(self, name: str) -> str:
        client = self.bus.hub.client
        client.create_run(name)
        for _ in range(3):
            client.send(note(f"the {prose(BODY_BYTES)}", "operator"), name)
        return client.finish(name).id

    def _replay(self) -> None:
        events = self.bus.hub.client.events("side", after=0)
        if len(list(takewhile(lambda event: event.state != "closed", events))) != 10:
            raise Void("A replay lacks events of its run.")

    def _echo(self) -> None:
        mailbox, text = self._launched.mail, prose(BODY_BYTES)
        mailbox.send(note(text, self._launched.name))
        if [mailbox.read(each.id).body["text"] for each in mailbox.wait(timeout=PATIENCE)] != [text]:
            raise Void("A launched agent did not get its own message once.")

    def arrived(self) -> int:
        return exactly_once(self._sent, self.bus.inboxes([self._reader]))


@measurement
def history(trial: Trial) -> Outcome:
    """Each operation with a million messages stored, beside the same with a thousand."""
    many, turns = (10_000, 5) if trial.short else (1_000_000, _TURNS)
    with ExitStack() as stack:
        began = time.monotonic()
        large = _Aged(stack, trial.folder / "large", many)
        figures = [Figure("filling the hub", time.monotonic() - began, "s")]
        small = _Aged(stack, trial.folder / "small", FEW)
        groups = ("console view", large.console, small.console), ("operation", large.calls, small.calls)
        for group, slow, quick in groups:
            ratios = [
                ratio(name, *in_turns({many: slow[name], FEW: quick[name]}, turns, seconds=1).values(), "ms")
                for name in slow
            ]
            figures += [*ratios, worst(f"{group} at {many:,} messages, to {FEW:,}", ratios, at_most=2)]
        arrived = large.arrived() + small.arrived()
        size = sum(each.stat().st_size for each in large.bus.hub.state.glob("runbus.db*"))
        figures += [
            Figure(
                f"controller memory at {many:,} messages", large.bus.controller.memory_info().rss / 1e6, "MB"
            ),
            Figure(f"database at {many:,} messages", size / 1e6, "MB", headline=True),
            Figure(f"start at {many:,} messages", large.bus.restart(), "s", at_most=2),
        ]
    return Outcome(
        f"{BODY_BYTES}-byte bodies among {AGENTS} agents of one run", figures, arrived, large.bus.raised
    )
