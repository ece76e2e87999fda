"""A send through each interface that users call, beside the peers' commands and on inputs of each size."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path

from runbus.rules.draft import MAX_RECIPIENTS
from support.hub import BIN
from support.joined import invited

from ..arrivals import Copy, exactly_once
from ..backlog import backfill
from ..callers import AGENT_TOOL, Line, StdioMcp, execute, in_turns, use_tool
from ..cluster import RUN, cluster, room
from ..load import BatchLoad, draft
from ..peers import Hcom, Inboxes
from ..prose import prose
from ..registry import Figure, Outcome, Trial, comparison, measurement, ratio, worst

BODY_BYTES = 500
_JOINED, _LAUNCHED = "runbus-agent send, joined", "runbus-agent send, launched"
_INBOX = "runbus-agent inbox, launched"
_EVERYDAY = (
    *("agent list", "status", "send --to operator Hello", "inbox", "log --tail 20", "task list", "digest"),
    *("approvals", "run list", "receipts"),
)
_MCP = "MCP send on stdio, joined"


class _Desk:
    """A hub with an operator, a joined agent and one on an SSH node, who write to joined readers."""

    def __init__(
        self, stack: ExitStack, folder: Path, readers: int, stored: int = 0, unread: int = 0
    ) -> None:
        self.bus = bus = stack.enter_context(cluster(folder, 1, **room(65_536)))
        self._readers, self._sent = bus.join(readers), list[Copy]()
        self.names = [agent.name for agent in self._readers]
        self.joined, (self.launched,) = invited(bus.hub, RUN, folder), bus.recipients(1)
        if stored:
            backfill(bus, [self.joined.name, *self.names[:7]], stored - 2 * unread)
            both = [self.joined.name, self.launched.name]
            BatchLoad(bus.hub.url, [self._readers[0].token], both, 2 * unread, BODY_BYTES).run()
            bus.wait_for("node-stored", unread)
        line, seat = Line.bearing(bus.hub.url, self.joined.token), (self.joined.env, self.joined.workspace)
        self.operator = lambda *words: execute([BIN / "runbus", *words], bus.hub.env)
        self.as_joined = lambda *words: execute([AGENT_TOOL, *words], *seat)
        self.as_launched = lambda *words: execute(["runbus-agent", *words], self.launched.env)
        servers = {
            "on HTTP": partial(line, "/mcp"),
            "on stdio, joined": stack.enter_context(StdioMcp(*seat)),
            "on stdio, launched": stack.enter_context(StdioMcp(self.launched.env)),
        }
        self.ways: dict[str, Callable[[str, list[str]], object]] = {
            "HTTP send": lambda text, to: line(f"/v1/runs/{RUN}/messages", draft(text, *to)),
            **{f"MCP send {how}": partial(_by_tool, server) for how, server in servers.items()},
            _JOINED: partial(_by_command, partial(self.as_joined, "send")),
            _LAUNCHED: partial(_by_command, partial(self.as_launched, "send")),
            "runbus send": partial(_by_command, partial(self.operator, "send", "--run", RUN)),
        }

    def send(self, way: str, size: int, width: int) -> None:
        text = prose(size)
        self.ways[way](text, self.names[:width])
        self._sent += (Copy(text, name, "") for name in self.names[:width])

    def arrived(self) -> int:
        """Interfaces word an id in different ways, so the text stands for it."""
        held = (Copy(each.text, each.recipient, "") for each in self.bus.inboxes(self._readers))
        return exactly_once(self._sent, held)


def _by_tool(server: Callable[..., object], text: str, to: list[str]) -> None:
    use_tool(server, "send", text=text, to=to)


def _by_command(command: Callable[..., object], text: str, to: list[str]) -> None:
    command(*(word for name in to for word in ("--to", name)), text)


@comparison
def tools(trial: Trial) -> Outcome:
    """The agent's command beside agent-inbox's and the operator's, and its MCP server beside hcom."""
    processes, calls = (3, 10) if trial.short else (20, 200)
    with ExitStack() as stack:
        desk = _Desk(stack, trial.folder / "runbus", 1)
        everyday = _everyday(desk, _EVERYDAY[:1] if trial.short else _EVERYDAY, processes)
        sends = {way: partial(desk.send, way, BODY_BYTES, 1) for way in desk.ways}
        slow = {way: sends[way] for way in (_JOINED, _LAUNCHED)}
        quick = {way: send for way, send in sends.items() if way.startswith("MCP")}
        start = "MCP server: start to first answer"
        slow[start] = lambda: stack.enter_context(StdioMcp(desk.joined.env, desk.joined.workspace))
        if peer := trial.peers and stack.enter_context(Inboxes(trial.folder / "agent-inbox")):
            peer.populate(0, 1)
            slow["agent-inbox send"] = peer.command_send(BODY_BYTES)
            quick["hcom send"] = partial(Hcom(trial.folder / "hcom").send, BODY_BYTES)
        times = in_turns(slow, processes) | in_turns(quick, calls)
        targets = {_JOINED: 60, _LAUNCHED: 60, start: 150}
        figures = [
            Figure(name, time, "ms", at_most=targets.get(name), headline=name.startswith("MCP"))
            for name, time in times.items()
        ]
        if peer:
            peer.check()
            figures += [
                ratio(f"{ours}, to {theirs}", times[ours], times[theirs], "ms", at_most=0.5)
                for ours, theirs in ((_JOINED, "agent-inbox send"), (_MCP, "hcom send"))
            ]
        work = f"{BODY_BYTES}-byte bodies, one at a time"
        return Outcome(work, figures + everyday, desk.arrived(), desk.bus.raised)


def _everyday(desk: _Desk, commands: Sequence[str], turns: int) -> list[Figure]:
    calls = {f"runbus {words}": partial(desk.operator, *words.split()) for words in commands}
    times = in_turns(calls | {_INBOX: partial(desk.as_launched, "inbox")}, turns)
    ratios = [ratio(name, times[name], times[_INBOX], "ms") for name in calls]
    return [*ratios, worst("an operator's everyday command, to a launched agent's inbox", ratios, 2.5)]


@measurement
def sweep(trial: Trial) -> Outcome:
    """Each interface with 50-byte and 8 KiB bodies, 1 and 64 recipients, on a full hub and an empty one."""
    stored, unread, turns = (400, 20, 1) if trial.short else (16_384, 1000, 15)
    shapes = list(product((50, 8192), (1, MAX_RECIPIENTS)))[3 * trial.short :]
    with ExitStack() as stack:
        desks = [
            _Desk(stack, trial.folder / "full", MAX_RECIPIENTS, stored, unread),
            _Desk(stack, trial.folder / "empty", MAX_RECIPIENTS),
        ]

        def compare(name: str, call: Callable[[_Desk], object]) -> Figure:
            times = in_turns({desk: partial(call, desk) for desk in desks}, turns, seconds=0.5)
            return ratio(name, *times.values(), "ms")

        commands = ["status"] if trial.short else ["status", "doctor", "agent list", "search the"]
        # These print all that there is, so they cannot help growing.
        listings = [] if trial.short else [f"log --run {RUN} --json", f"receipts --run {RUN} --json"]
        reads = [
            compare(f"runbus {words}", lambda desk, words=words: desk.operator(*words.split()))
            for words in commands + listings
        ]
        reads.append(compare("runbus-agent inbox, joined", lambda desk: desk.as_joined("inbox")))
        reads.append(compare(_INBOX, lambda desk: desk.as_launched("inbox")))
        sends = [
            compare(f"{way}, {size:,} bytes to {width}", partial(_Desk.send, way=way, size=size, width=width))
            for way, (size, width) in product(desks[0].ways, shapes)
        ]
        figures = [*sends, worst("a send on a full hub, to an empty one", sends, at_most=2), *reads]
        arrived = sum(desk.arrived() for desk in desks)
        figures.append(Figure("start on a full hub", desks[0].bus.restart(turns // 5 or 1), "s", at_most=2))
    work = f"full against empty: {stored:,} messages stored, and {unread:,} unread for each sending agent"
    return Outcome(work, figures, arrived, desks[0].bus.raised)
