"""Whatever a node says, and whatever lies in a spool, no actor dies and no other agent's mail is touched."""

import json
import os
from contextlib import contextmanager

import pytest
from guarantees.documents import damaged, fuzzing
from guarantees.world import simulated
from hypothesis import given
from hypothesis import strategies as st

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.node import reports
from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.authority import THE_OWNER
from runbus.rules.limits import Limits
from runbus.rules.link import wire
from runbus.rules.link.launches import Stop
from runbus.rules.link.reports import CallUsage, Prompt, PromptClosed, Report, TurnReport
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch, NewRun
from runbus.rules.shapes import encode
from runbus.rules.states import DELIVERY_MOVES
from runbus.services import lifecycle
from runbus.store.mail import deliveries
from support.hub import drifted_counters, note
from support.piped_helper import drop, message, running_node

pytestmark = [pytest.mark.filterwarnings("ignore:coroutine .* was never awaited"), pytest.mark.timeout(600)]

REPORTS = [
    Report("a", 1, prompt=Prompt("p", "Bash", "make")),
    Report("b", 1, closed=PromptClosed("p", "taken")),
    Report("c", 1, usage=CallUsage("model", 1, 2, cost=0.5)),
    Report("d", 1, TurnReport("failed", "No.", "network", 2)),
]


class Scene:
    """`liar` and `neighbour` are on the node `far`, and `bystander` on `local`."""

    def __init__(self, world):
        self.world, self.far = world, world.machines["far"]
        self.run = world.finish(world.controller.create_run(THE_OWNER, NewRun("work"))).id
        self.liar, self.neighbour, self.bystander = (self.launch(each) for each in ("far", "far", "local"))
        self.spool = Spool.of(self.far.home, self.liar)

    def launch(self, node):
        key, request = os.urandom(4).hex(), NewLaunch(node, ["true"], headless=True)
        return self.world.finish(
            lifecycle.launch(self.world.controller, THE_OWNER, self.run, key, request)
        ).name

    def send(self, *to):
        send = self.world.controller.send(THE_OWNER, self.run, os.urandom(4).hex(), note("t", *to), None)
        sent = self.world.finish(send)
        self.world.settle(pauses=[])
        return sent

    def states(self, sent):
        return [
            deliveries.find(self.world.controller.db, THE_OWNER, each.id)["state"] for each in sent.deliveries
        ]

    def lie_once(self, rewrite, op="Exchange"):
        def meddle(request, reply):
            if request["op"] != op or request["args"].get("agent", self.liar) != self.liar:
                return reply
            self.far.meddle = lambda request, reply: reply
            return rewrite(json.loads(reply))

        self.far.meddle = meddle


@contextmanager
def scene():
    with simulated(0, Limits()) as world:
        yield Scene(world)
        assert world.deaths == []
        assert drifted_counters(world.controller.db.connection) == []


@fuzzing(80)
@given(st.data(), st.sampled_from(["Exchange", "Exchange", "Exchange", "Watch", "Start", "Stop", "Hello"]))
def test_a_damaged_frame_kills_no_actor_and_mail_moves_again(data, op):
    with scene() as here:
        world, earlier = here.world, here.send(here.liar, here.neighbour, here.bystander)
        tool = SpoolMailbox(here.spool.path)
        tool.read(earlier.id)
        tool.send(note("t", "operator"))
        drop(here.spool.requests, "r.json", encode(wire.AgentRequest("r", "GET", "/v1/me")))
        reports.store(LaunchFolder(here.spool), 1, REPORTS)
        lies = []
        here.lie_once(lambda frame: lies.append(data.draw(damaged(frame))) or lies[0], op)
        if op == "Hello":
            here.far.reboot()
        elif op == "Start":
            here.launch("far")
        elif op == "Stop":
            world.finish(lifecycle.stop(world.controller, THE_OWNER, here.liar, False))
        world.settle()
        assert lies
        assert here.states(earlier)[1:] == ["node-stored"] * 2
        assert here.states(here.send(here.neighbour, here.bystander)) == ["node-stored"] * 2


@pytest.mark.parametrize("state", sorted({*DELIVERY_MOVES, "absent"}))
def test_a_receipt_for_another_agents_mail_changes_nothing(state):
    with scene() as here:
        theirs = here.send(here.neighbour, here.bystander, "operator")

        def forge(frame):
            frame["result"]["receipts"] = [{"message": theirs.id, "state": state}]
            return json.dumps(frame).encode()

        here.lie_once(forge)
        mine = here.send(here.liar)
        here.world.settle()
        assert here.states(theirs) == ["node-stored", "node-stored", "host-stored"]
        assert here.states(mine) == ["node-stored"]


@pytest.mark.parametrize("state", ["uncertain", "adapter-submitted", "session-included"])
def test_a_node_cannot_say_that_inbox_mail_was_submitted(state):
    with scene() as here:
        sent = here.send(here.liar)
        drop(here.spool.receipts, f"{sent.id}.{state}", b"")
        here.world.settle()
        assert os.listdir(here.spool.receipts) == []
        assert here.states(sent) == ["node-stored"]


ENDLESS = {
    "always more": lambda result: result.update(more=True),
    "never stored": lambda result: [held.update(state="absent") for held in result["holds"]],
    "the same receipt": lambda result: result.update(receipts=[{"message": "a-1", "state": "tool-read"}]),
    "the same report": lambda result: result.update(
        reports=[json.loads(encode(wire.StoredReport("a", 1, REPORTS[0])))]
    ),
    "the same item": lambda result: result.update(outbox=[{"id": "a", "digest": "0" * 64, "data": ""}]),
}


@pytest.mark.parametrize("lie", ENDLESS)
def test_a_node_that_makes_no_progress_is_not_asked_in_a_tight_loop(lie):
    def meddle(request, reply):
        frame = json.loads(reply)
        if request["op"] == "Exchange":
            ENDLESS[lie](frame["result"])
        return json.dumps(frame).encode()

    with scene() as here:
        honest, here.far.meddle = here.far.meddle, meddle
        sent = here.send(here.liar)  # this fails if the work never ends while the clock stands still
        assert "no progress" in lifecycle.record(here.world.controller, here.liar).detail
        here.far.meddle = honest
        here.world.settle()
        assert here.states(sent) == ["node-stored"]
        assert lifecycle.record(here.world.controller, here.liar).detail is None


@pytest.mark.parametrize(
    ("code", "again"), [("needs-login", False), ("key-changed", False), ("node-unreachable", True)]
)
def test_a_node_that_refuses_the_login_is_not_dialled_again_by_time_mail_or_a_restart(code, again):
    def accept():
        dials.append(code)
        raise Refusal(code, "No.")

    with scene() as here:
        dials, here.far.accept = [], accept
        here.far.reboot()
        here.world.settle()
        here.send(here.liar)
        here.world.crash()
        here.world.boot()
        here.world.settle(pauses=[60, 86_400])
        assert dials and (len(dials) > 1) == again


ITEM = {
    "key": "k",
    "type": "finding",
    "to": ["operator"],
    "cc": [],
    "subject": "s",
    "reply_to": None,
    "mode": "inbox",
}
ITEM["body"] = {"claim": "c", "provenance": "computed", "refs": ["r"], "confidence": 0.5}


@fuzzing(40)
@given(st.lists(damaged(ITEM) | st.binary(max_size=20), min_size=1, max_size=8))
def test_any_outbox_file_is_admitted_or_kept_as_rejected_and_later_mail_moves(files):
    with scene() as here:
        for number, content in enumerate(files):
            drop(here.spool.outbox, f"{number:020}-a.json", content)
        SpoolMailbox(here.spool.path).send(note("later", "operator"), "another key")
        here.world.settle(pauses=[2])
        assert os.listdir(here.spool.outbox) == []
        for number, content in enumerate(files):
            name = f"{number:020}-a.json"
            places = f"{here.spool.sent}/{name}", f"{here.spool.rejected}/rejected-{name}"
            (kept,) = filter(os.path.exists, places)
            with open(kept, "rb") as file:
                assert file.read() == content
        (last,) = here.world.controller.db.connection.execute(
            "SELECT body FROM message ORDER BY id DESC LIMIT 1"
        )
        assert json.loads(last["body"]) == {"text": "later"}


PLACES = [
    *("inbox/bob-1.json", "receipts/bob-1.tool-read", "receipts/bob-1.failed", "kept/bob-1.cancelled"),
    *("direct/bob-1", "requests/r.json", "answers/r.json", "bells/b", "waiting", "paused", "knock"),
]


@pytest.mark.parametrize("kind", ["pipe", "link", "folder"])
def test_what_is_no_file_in_a_spool_is_never_followed_or_waited_on(tmp_path_factory, kind):
    secret = tmp_path_factory.mktemp("elsewhere") / "secret"
    secret.write_text("private words")
    plant = {"pipe": os.mkfifo, "link": lambda path: os.symlink(secret, path), "folder": os.mkdir}[kind]
    busy = {
        "store": [message(1)],
        "wake": ["bob-1"],
        "answers": [wire.AgentResponse("r", 200, {})],
        "waiting": "Full.",
    }
    with running_node(tmp_path_factory.mktemp("n")) as node:
        helper = node.connect()
        for number, place in enumerate(PLACES):
            # A stop makes a spool without starting a process.
            helper.call(Stop(node.record("true", agent=f"a{number}")))
            spool = node.spool(f"a{number}")
            plant(f"{spool.path}/{place}")
            for parts in ({}, busy, {"cancel": ["bob-1"], "paused": True}):
                try:
                    said = helper.exchange(spool.agent, **parts)
                except Refusal as refusal:
                    assert refusal.code == "node-error", (place, refusal.message)
                else:
                    assert "private words" not in repr(said)
            assert secret.read_text() == "private words"
