"""Failed and silent turns, from a runtime's report to what operators and other agents see."""

import json

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from support.waiting import until

ASK = ("send", "--to", "worker", "--type", "question", "Which tests are slow?")


def warnings(api, words):
    return [each for each in api.runbus("status").ok["warnings"] if api.run in each and words in each]


def notices(api):
    return [each for each in api.operator.log(api.run) if each.agent == "runbus"]


def waking(api):
    api.operator.change_wakes(api.run, by_default=True)


def test_a_silent_finish_ends_the_askers_wait_with_the_last_words(api, stand_in, new_agent):
    waking(api)
    worker, lead, other = stand_in("worker"), new_agent("lead"), api.joined("other")
    assert lead(*ASK).ok["deliveries"][0]["warning"] is None
    until(lambda: worker.heard)
    worker.finish("The slow ones are in tests/system.")

    ended = lead("wait", "--from", "worker", "--timeout", "30")
    assert ended.code == "no-answer" and "tests/system" in ended.out
    (listed,) = lead("wait", "--from", "runbus", "--timeout", "30").ok
    assert 'sender_kind="hub"' in lead("read", listed["id"]).ok["wrapped"]
    assert lead("reply", listed["id"], "Thanks.").code == "unknown-recipient"
    assert other("wait", "--from", "worker", "--timeout", "0").code == "timeout"
    assert "tests/system" not in other("agents").out
    assert "tests/system" in api.hub.runbus("agent", "show", worker.name).out
    assert "completed" in api.hub.runbus("agent", "list", "--run", api.run).out

    assert "was not woken" in lead.mcp("send", to="worker", text="Say it by mail.", mode="inbox")[0]
    assert warnings(api, "1 unread message, and is idle")
    assert lead("wait", "--from", "worker", "--timeout", "0").code == "timeout"


def test_a_failed_turn_shows_everywhere_and_holds_wakes_until_it_is_continued(api, stand_in, new_agent):
    waking(api)
    worker, lead = stand_in("worker"), new_agent("lead")
    assert lead(*ASK).ok
    until(lambda: worker.heard)
    worker.fail("billing", "Credit balance is too low")

    ended = lead("wait", "--from", "worker", "--timeout", "30")
    assert ended.code == "agent-error" and "Credit balance" in ended.out
    assert api.runbus("wait", "--run", api.run, "--from", "worker", "--timeout", "30").code == "agent-error"
    shown = api.runbus("agent", "show", worker.name).ok
    assert shown["presence"] == "error" and "billing" in shown["detail"] and "ago" in shown["detail"]
    assert lead("agents").ok[0]["presence"] == "error" and "billing" in lead.mcp("agents")[0]
    assert warnings(api, "Credit balance")
    assert "is in error" in api.hub.runbus("send", "--run", api.run, "--to", "worker", "Hello.").out
    assert "is in error" in lead("send", "--to", "worker", "Held.").ok["deliveries"][0]["warning"]
    assert "turn failed" in lead("receipts").ok[-1]["detail"]
    assert len(worker("wait", "--from", "lead", "--timeout", "30").ok) == 1

    assert api.runbus("agent", "continue", worker.name).ok["presence"] == "error"
    until(lambda: len(worker.heard) == 2)
    assert "Continue your work" in worker.heard[1]
    worker.finish()
    until(lambda: len(worker.heard) == 3)
    assert "Held." in worker.heard[2] and api.operator.agent(worker.name).error is None
    assert [each.to for each in notices(api)] == [[lead.name], [worker.name]]
    assert not warnings(api, "Credit balance")


def test_a_wake_that_was_granted_before_the_failure_is_held_on_the_node(api, stand_in):
    waking(api)
    worker, lead = stand_in("worker"), api.joined("lead")
    with worker.stalled():
        sent = lead("send", "--to", "worker", "Queued.").ok
        until(lambda: api.hub.states(api.run)[sent["id"], worker.name] == "node-stored")
        worker.fail("rate-limit")
    until(lambda: api.operator.agent(worker.name).presence == "error")
    worker.settle()
    assert worker.heard == []
    api.operator.continue_agent(worker.name)
    until(lambda: len(worker.heard) == 2)


def test_an_agent_is_sent_only_a_presence_that_the_released_tool_knows(api, stand_in):
    worker, lead = stand_in("worker"), api.launched("lead")
    worker.fail("login", "A secret")
    until(lambda: api.operator.agent(worker.name).presence == "error")

    client = SpoolMailbox(lead.env["RUNBUS_SPOOL"]).client
    for seen in (client.agents()[0], client.departure("worker", stalled=True)):
        assert (seen.presence, seen.error.failure, seen.error.words) == ("away", "login", None)
    assert client.departure("worker") is None


def test_a_clean_exit_with_a_question_open_is_told_and_survives_archival_and_import(api, stand_in, tmp_path):
    worker = stand_in("worker")
    assert "not woken" in api.runbus("send", "--run", api.run, *ASK[1:]).ok["deliveries"][0]["warning"]
    worker.finish("Goodbye.")
    worker.settle()
    worker.exit(cleanly=True)

    ended = api.runbus("wait", "--run", api.run, "--from", "worker", "--timeout", "30")
    assert ended.code == "agent-gone" and "Goodbye." in ended.out
    (notice,) = until(lambda: notices(api))
    assert notice.to == ["operator"] and "exit code 0" in notice.body["text"]
    assert warnings(api, "1 unread message, and has exited")

    assert api.runbus(
        "run", "finish", api.run, "--confirm", "--archive", tmp_path / "out", "--successor", api.run
    ).ok
    (agent,) = json.loads((tmp_path / "out/run.json").read_text())["agents"]
    assert agent["last_turn"]["words"] == "Goodbye."
    elsewhere = {"RUNBUS_STATE_DIR": str(tmp_path / "state")}
    imported = api.runbus("bus-import", "--input", tmp_path / "out/messages.jsonl", env=elsewhere)
    assert imported.ok["messages"] == 2
