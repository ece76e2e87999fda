"""What only Codex asks and tells while nobody is at its terminal."""

from contextlib import contextmanager

import pytest

from support.model import Ask, Call, Delegate, Fail, Shell
from support.site import Gate, mail_in

pytestmark = pytest.mark.timeout(400)


@contextmanager
def no_bridge(agent):
    """A new bridge has to find what happens in this block."""
    agent.steps_pass()
    agent.process("spool_queue").suspend()
    yield
    agent.kill_bridge()


def test_each_kind_of_request_shows_what_it_asks_and_takes_an_answer(site, model):
    runtime = site.runtime("codex")
    patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: {0}\n+line of {0}\n*** End Patch\nEND"
    actions = {
        "do-first": Shell(patch.format("first"), sandboxed=True),
        "do-second": Shell(patch.format("second"), sandboxed=True),
        "do-ask": Ask("Which colour?", ["Red", "Teal"]),
        "do-send": Call("runbus", "send", {"to": ["operator"], "text": "by-mcp"}),
        "do-last": Shell("touch last"),
        "do-delegate": Delegate("do-touch"),
        "do-touch": Shell("touch by-sub-agent"),
    }
    model.script = lambda turn: next((actions.pop(word) for word in actions if word in turn.fresh), None)
    agent = site.launch(runtime, "--sandbox", "read-only", "--enable", "default_mode_request_user_input")

    def decide(shown, *words):
        (request,) = agent.until(site.client.approvals)
        assert shown in request.detail
        assert site.hub.runbus(words[0], str(request.id), *words[1:], "--json").ok["outcome"] == "taken"
        agent.becomes(presence="idle")

    agent.direct("do-first")
    decide(f"add {runtime.workspace}/first\n+line of first", "deny", "--reason", "not-tonight")
    agent.until(lambda: model.heard("not-tonight"))

    with no_bridge(agent):
        agent.enter("do-second")
        agent.until(lambda: "Would you like to make" in agent.screen())
    decide("+line of second", "approve")

    agent.direct("do-ask")
    decide("Teal: Choose Teal", "approve", "--answer", "Teal")
    agent.until(lambda: model.heard('["Teal"]'))

    agent.direct("do-send")
    decide("by-mcp", "approve")
    agent.until(lambda: "by-mcp" in site.hub.texts(site.run))

    agent.direct("do-last")
    agent.until(lambda: site.client.approvals() and "touch last" in agent.screen())
    with no_bridge(agent):
        agent.press("Enter")
        agent.until((runtime.workspace / "last").exists)
    agent.until(lambda: not site.client.approvals())

    agent.direct("do-delegate")
    agent.until(site.client.approvals)
    agent.kill_bridge()
    agent.steps_pass()
    decide("touch by-sub-agent", "approve")
    made = {"second", "last", "by-sub-agent"}
    agent.until(lambda: {each.name for each in runtime.workspace.iterdir()} == made)


def test_what_happens_without_a_bridge_is_neither_lost_nor_doubled(site, model):
    gates = {word: Gate() for word in ("hold-one", "hold-two", "hold-three")}

    def script(turn):
        if "no-credit" in turn.fresh:
            return Fail("billing")
        if "dropped" not in turn.fresh and (word := next((w for w in gates if w in turn.fresh), None)):
            gates[word].hold()
            return Shell("echo next-step", sandboxed=True)
        return None

    def mail_while_held(word, text):
        agent.becomes(presence="idle")
        agent.direct(word)
        agent.until(lambda: model.heard(word))
        sent = agent.direct(text)
        agent.reaches(sent, "adapter-submitted")
        return sent

    def counts_all():
        reported = sum(row["output"] for row in site.hub.runbus("usage", "--json").ok)
        return reported == sum(each.output for each in model.ledger)

    model.script = script
    agent = site.launch("codex")
    joining = mail_while_held("hold-one", "joining")
    gates["hold-one"].open()
    agent.reaches(joining)
    agent.until(lambda: model.heard("joining"))
    assert "next-step" in model.turns[1].fresh and "joining" in model.turns[1].fresh

    dropped = mail_while_held("hold-two", "dropped")
    with no_bridge(agent):
        agent.press("Escape")
        agent.until(lambda: "interrupted" in agent.screen())
    agent.reaches(dropped)
    agent.until(lambda: agent.record.last_turn.outcome == "completed" and model.heard("dropped"))

    dropped = mail_while_held("hold-three", "dropped by a crash")
    agent.process("--listen").kill()
    agent.becomes(state="exited")
    site.client.resume_agent(agent.name)
    agent.reaches(dropped)
    agent.until(lambda: "Done." in agent.screen().rpartition("by a crash")[2])

    with no_bridge(agent):
        agent.enter("/fork")
        agent.until(lambda: "Fork created" in agent.screen())
        agent.enter("in-the-fork")
        agent.until(lambda: model.heard("in-the-fork"))
        agent.until(lambda: "Done." in agent.screen().rpartition("in-the-fork")[2])
        agent.enter("no-credit")
        agent.until(lambda: "Quota exceeded" in agent.screen())
    assert agent.until(lambda: agent.record.error).failure == "billing"
    agent.until(counts_all)
    mail = [text for _, text in mail_in(model.turns[-1].whole)]
    assert mail == ["hold-one", "joining", "hold-two", "dropped", "hold-three", "dropped by a crash"]
