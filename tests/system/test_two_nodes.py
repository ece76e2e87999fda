"""Mail between agents on real SSH nodes, while the controller is killed."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

from runbus.client.channel import Unreachable
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch
from support.hub import drifted_counters, note
from support.programs import need
from support.sshd import Sshd
from support.waiting import until

ASK = """
runbus-agent send --to oracle --type question 'What is 6 x 7?'
runbus-agent read "$(runbus-agent wait --from oracle --json | cut -d '"' -f 4)"
"""
ANSWER = """
runbus-agent reply "$(runbus-agent wait --json | cut -d '"' -f 4)" "It is $((6 * 7))."
"""


def test_an_agent_asks_and_one_on_a_python_39_node_answers(hub, run, far, tmp_path):
    with Sshd(tmp_path / "old") as sshd:
        assert hub.add_node("old", sshd, python=need("python3.9")).python.startswith("3.9.")
        oracle, asker = (
            hub.client.launch(run, NewLaunch(node, ["sh", "-ec", script], label, headless=True)).name
            for node, script, label in (("old", ANSWER, "oracle"), ("far", ASK, "asker"))
        )
        assert [hub.becomes(name, "exited").exit_code for name in (asker, oracle)] == [0, 0]
        until(lambda: hub.client.run(run).deliveries == {"tool-read": 2})

    question, answer = hub.client.log(run)
    assert (question.id, question.to, question.type) == (f"{asker}-1", [oracle], "question")
    assert (answer.agent, answer.to) == (oracle, [asker])
    assert answer.body == {"re": question.id, "text": "It is 42."}
    assert "It is 42." in hub.client.logs(asker)


def test_every_acknowledged_message_arrives_once_though_the_controller_is_killed(hub, run, far):
    here, there = hub.puppet(run, "local"), hub.puppet(run, "far")
    enough, finished = threading.Event(), threading.Event()
    acknowledged = {here.name: [], there.name: [], "operator": []}
    read = {here.name: [], there.name: []}

    def chatter(sender, send):
        for number in count(1):
            if enough.is_set():
                return
            send(f"{sender} {number}")

    def speak(agent, other):
        def send(text):
            # With the link down a send takes no time, so a backlog would grow without end.
            until(lambda: len(agent.files("outbox")) < 20)
            agent.mail.send(note(text, other.name))
            acknowledged[agent.name].append(text)

        chatter(agent.name, send)

    def operate():
        def attempt(text):
            with suppress(Unreachable):
                return client.send(note(text, here.name, there.name), run, key=text)

        def send(text):
            until(lambda: len(acknowledged["operator"]) < min(map(len, read.values())) + 20)
            until(lambda: attempt(text))
            acknowledged["operator"].append(text)

        client = hub.new_client()
        with closing(client.http):
            chatter("operator", send)

    def listen(agent):
        while not finished.is_set():
            with suppress(Refusal):
                for message in agent.mail.wait(timeout=0.1):
                    read[agent.name].append(agent.mail.read(message.id).body["text"])

    def traffic_flows():
        before = {name: len(texts) for name, texts in acknowledged.items()}
        until(lambda: all(len(texts) >= before[name] + 25 for name, texts in acknowledged.items()))

    with ThreadPoolExecutor(5) as pool:
        senders = [pool.submit(speak, here, there), pool.submit(speak, there, here), pool.submit(operate)]
        readers = [pool.submit(listen, agent) for agent in (here, there)]
        try:
            for _ in range(3):
                traffic_flows()
                hub.restart()
            traffic_flows()
            enough.set()
            for sender in senders:
                sender.result()
            copies = sum(map(len, acknowledged.values())) + len(acknowledged["operator"])
            until(lambda: hub.client.run(run).deliveries == {"tool-read": copies})
        finally:
            enough.set()
            finished.set()
        for reader in readers:
            reader.result()

    log = hub.client.log(run)
    for sender, texts in acknowledged.items():
        assert [(each.seq, each.body["text"]) for each in log if each.agent == sender] == [
            *enumerate(texts, 1)
        ]
    for agent, other in ((here, there), (there, here)):
        assert sorted(read[agent.name]) == sorted(acknowledged[other.name] + acknowledged["operator"])
        until(lambda agent=agent: not agent.files("outbox") + agent.files("receipts") + agent.files("inbox"))
    with hub.database() as db:
        assert drifted_counters(db) == []


def test_an_agent_reads_and_sends_while_the_controller_is_down(hub, run, far):
    agent = hub.puppet(run, "far")
    task = hub.client.send(note("task", agent.name), run)
    hub.reaches(run, task, "node-stored")
    hub.kill()

    until(lambda: agent("agents").status == 3)
    assert agent("read", task.id).ok["body"] == {"text": "task"}
    assert agent("send", "--to", "operator", "--key", "k", "0").ok == {"key": "k", "state": "outbox"}
    texts = [str(number) for number in range(20)]  # more than one exchange holds
    for text in texts[1:]:
        assert agent.mail.send(note(text, "operator")).sent is None

    hub.start()
    until(lambda: not agent.files("outbox"))
    assert [(each.seq, each.body["text"]) for each in hub.client.inbox(run)] == [*enumerate(texts, 1)]
    hub.reaches(run, task, "tool-read")
    assert agent("send", "--to", "operator", "--key", "k", "0").ok["id"] == f"{agent.name}-1"
    assert hub.client.agent(agent.name).state == "ready"
