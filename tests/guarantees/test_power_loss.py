"""In a trace of a real controller, helper and tool, each acknowledgement follows the syncs that it needs."""

import sys

import psutil
import pytest
from federation.stand_in import StandIn
from guarantees.syscalls import Trace, tracing

from support.hub import Hub, note, run_command
from support.party import Party
from support.waiting import until

# The adapter's side of a submission, with the real bridge and desk, for a runtime that only prints.
BRIDGE = """
import os
from runbus.node.adapters.adapter import RuntimeStatus
from runbus.node.adapters.bridge import Bridge
from runbus.node.adapters.spool_queue import SpoolQueue
from runbus.node.disk import publish
from runbus.node.launch.binding import SessionBinding
from runbus.node.layout import LaunchFolder, Spool

class Runtime:
    def look(self): return RuntimeStatus("s", "idle", True)
    def reports(self): return []
    def submit(self, submission): print("submitting", flush=True)

spool = Spool(os.environ["RUNBUS_SPOOL"])
publish(spool.tmp, spool.wake("operator-3"), b"")
Bridge(Runtime(), SpoolQueue(spool, SessionBinding(LaunchFolder(spool), 1))).step()
"""

# Who speaks, the words, and what must be on disk by then: a row that SQLite wrote, or a file.
ACKNOWLEDGEMENTS = {
    "the API accepts a send": ("hub", r'"id":"operator-1","deliveries"', "row", "first-letter"),
    "a launch goes to the node": ("hub", r'"op":"Start"', "row", '"agent":"AGENT"'),
    "the agent's command runs": (
        "hub",
        r'^"[^"]*/sh", \["[^"]*sh", "-c", "env -0',
        "file",
        r"attempts/1\.json",
    ),
    "mail leaves for the node": ("hub", r'"op":"Exchange".*first-letter', "row", "AGENThost-uncertain"),
    "the node confirms mail": ("hub", r'"operator-1","state":"node-stored"', "file", "inbox/operator-1"),
    "the tool shows mail": ("read", "first-letter", "file", "receipts/operator-1.tool-read"),
    "the node reports a read": (
        "hub",
        r'"receipts":\[\{"message":"operator-1"',
        "file",
        "receipts/operator-1",
    ),
    "the hub takes a receipt": ("hub", r'"acknowledge":\[\{"message":"operator-1"', "row", "AGENTtool-read"),
    "the node confirms a cancel": ("hub", r'"operator-2","state":"cancelled"', "file", "kept/operator-2"),
    "the bridge submits": ("bridge", "^1<.*submitting", "file", "receipts/operator-3.uncertain"),
    "the tool accepts a send": ("send", "^1<.*the-key", "file", "outbox/"),
    "the node passes on an item": ("hub", r'"(items|outbox)":\[\{', "file", "outbox/"),
    "the hub admits an item": ("hub", r'"verdicts":\[.*"id":"AGENT-1"', "row", "the-answer"),
    "the hub rejects an item": ("hub", r'"verdicts":\[.*unknown-recipient', "row", "unknown-recipient"),
    "the node confirms a stop": ("hub", r'"result":\{"attempt":1,"state":"exited"', "file", "/stopped"),
    "the hub accepts a peer's mail": ("hub", r"HTTP/1\.1 202", "row", "from-afar"),
    "the API shows a joined agent its mail": ("hub", "from-afar", "row", "MEMBERtool-read"),
}


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """The trace of a launched agent's life and of a peer's mail to a joined one, and their names."""
    folder, traces = tmp_path_factory.mktemp("hub"), tmp_path_factory.mktemp("traces")
    hub = Hub(folder)
    hub.prefix = tracing(traces, "hub")
    with hub:
        run = hub.client.create_run("work").name
        agent = hub.puppet(run)

        def act(name, *command):
            return run_command([*tracing(traces, name), *command], agent.env)

        letters = []
        for text in ("first-letter", "withdrawn", "submitted"):
            letters.append(hub.client.send(note(text, agent.name), run))
            hub.reaches(run, letters[-1], "node-stored")
        assert act("read", "runbus-agent", "read", "operator-1", "--json").ok
        hub.reaches(run, letters[0], "tool-read")
        hub.client.cancel(letters[1].deliveries[0].id)
        hub.reaches(run, letters[1], "cancelled")
        assert act(
            "send", "runbus-agent", "send", "--to", "operator", "--key", "the-key", "the-answer", "--json"
        ).ok
        until(lambda: agent.files("sent"))
        agent.drop("bad.json", {"key": "k", "type": "note", "body": {"text": "t"}, "to": ["nobody"]})
        until(lambda: agent.files("rejected"))
        assert act("bridge", sys.executable, "-c", BRIDGE).status == 0
        hub.client.stop_agent(agent.name)
        until(lambda: not agent.processes() and not (agent.spool / "tmp").exists())
        until(lambda: hub.client.agent(agent.name).exit_code is not None)

        member = Party(hub).join()
        hub.client.switch_federation(True, allow_http=True)
        with StandIn() as peer:
            hub.client.add_peer(peer.url)
            assert peer.post(hub, member.name, peer.create("from-afar")) == 202
        # A listing would show the words before the read does.
        (arrived,) = hub.client.receipts(member.joined.run)
        member.read(arrived.message)
        hub.client.status()  # or the hub may be ended before strace has seen that answer's write return
    until(
        lambda: not any(str(traces) in str(each.info["cmdline"]) for each in psutil.process_iter(["cmdline"]))
    )
    return Trace.read(traces), agent.name, member.name


def test_every_acknowledgement_follows_the_syncs_that_it_depends_on(traced):
    whole, agent, member = traced
    early = []
    for what, (speaker, words, kind, subject) in ACKNOWLEDGEMENTS.items():
        moment = whole.said(words.replace("AGENT", agent), speaker)
        check = Trace.is_committed if kind == "row" else Trace.is_on_disk
        subject = subject.replace("AGENT", agent).replace("MEMBER", member)
        # Another process may die before it syncs, so its syncs of these folders excuse nobody.
        own = whole.without_syncs(
            lambda call, speaker=speaker: (
                call.trace != speaker and call.file.endswith(("/outbox", "/receipts"))
            )
        )
        if not check(own, subject, moment):
            early.append(what)
        assert not check(whole.without_syncs(lambda call: True), subject, moment), f"{what}: proves nothing"
    assert not early, ", ".join(early)
