"""What is particular to Claude Code when nobody is at its terminal."""

import pytest

from support.model import Delegate, Shell
from support.site import Gate, mail_in

pytestmark = pytest.mark.timeout(400)


def one_request(site, agent):
    (request,) = agent.until(lambda: site.hub.runbus("approvals", "--json").ok)
    return str(request["id"])


def test_a_background_sub_agents_prompt_waits_for_an_operator_or_a_key(site, model):
    runtime = site.runtime("claude")

    def script(turn):
        if mail := mail_in(turn.fresh):
            return Delegate(f"make-{mail[0][1]}")
        asked = (name for name in ("remote", "local") if f"make-{name}" in turn.fresh)
        return next((Shell(f"touch {name}") for name in asked), None)

    model.script = script
    agent = site.launch(runtime)
    agent.direct("remote")
    request = one_request(site, agent)
    agent.becomes(presence="approval")
    agent.until(lambda: "Waiting for 1 background agent" in agent.screen())
    agent.kill_bridge()
    agent.steps_pass()
    assert agent.record.last_turn is None  # the turn waits for its sub-agent
    assert site.hub.runbus("approve", request, "--json").ok["outcome"] == "taken"
    agent.until((runtime.workspace / "remote").exists)

    agent.becomes(presence="idle")
    agent.direct("local")
    one_request(site, agent)
    agent.press("End")
    agent.until(lambda: "Do you want to proceed?" in agent.screen())
    agent.until(
        lambda: agent.press("Enter") or (runtime.workspace / "local").exists()
    )  # it ignores a quick one
    agent.until(lambda: site.hub.runbus("approvals", "--json").ok == [])


def test_an_interrupt_ends_a_model_call_or_a_prompt_and_costs_no_call(site, model):
    gate = Gate()

    def interrupted():
        return site.hub.runbus("agent", "interrupt", agent.name, "--json").ok["interrupted"]

    def script(turn):
        texts = [text for _, text in mail_in(turn.fresh)]
        return {"think": gate.hold, "ask": lambda: Shell("touch file")}.get(texts[-1], str)()

    model.script = script
    agent = site.launch("claude", headless=True)
    agent.direct("think")
    agent.until(lambda: model.turns)
    assert interrupted()
    assert agent.until(lambda: agent.record.last_turn).outcome == "interrupted"
    agent.becomes(presence="idle")

    agent.direct("ask")
    one_request(site, agent)
    assert interrupted()
    agent.until(lambda: site.hub.runbus("approvals", "--json").ok == [])
    assert not interrupted()
    assert len(model.turns) == 2

    agent.direct("think")
    agent.until(lambda: len(model.turns) == 3)
    queued = agent.direct("queued")
    agent.reaches(queued, "adapter-submitted")
    assert interrupted()
    agent.reaches(queued)
    agent.until(lambda: agent.record.last_turn.outcome == "completed")
    assert [text for _, text in mail_in(model.turns[-1].whole)].count("queued") == 1
    gate.open()


def test_a_session_with_no_login_is_in_error_before_any_turn(site, model):
    runtime = site.runtime("claude")
    del runtime.env["ANTHROPIC_AUTH_TOKEN"]
    agent = site.launch(runtime)
    agent.becomes(presence="error")
    assert agent.record.error.failure == "login"
