"""What is particular to Claude Code when nobody is at its terminal."""

import psutil
import pytest

from support.model import Delegate, Shell
from support.site import mail_in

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
    agent.kill_bridge()
    agent.steps_pass()
    assert site.hub.runbus("approve", request, "--json").ok["outcome"] == "taken"
    agent.until((runtime.workspace / "remote").exists)

    agent.becomes(presence="idle")
    agent.direct("local")
    one_request(site, agent)
    agent.press("End")
    agent.until(lambda: "Do you want to proceed?" in agent.screen())
    agent.press("Enter")
    agent.until((runtime.workspace / "local").exists)
    agent.until(lambda: site.hub.runbus("approvals", "--json").ok == [])


def test_a_headless_agent_is_interrupted_in_a_command_and_at_a_prompt(site, model):
    def interrupted():
        return site.hub.runbus("agent", "interrupt", agent.name, "--json").ok["interrupted"]

    model.script = lambda turn: Shell("touch began; sleep 987") if mail_in(turn.fresh) else None
    agent = site.launch("claude", headless=True)
    agent.direct("first")
    assert site.hub.runbus("approve", one_request(site, agent), "--json").ok["outcome"] == "taken"
    command = agent.process("sleep 987")
    assert interrupted()
    agent.until(lambda: not psutil.pid_exists(command.pid))
    agent.becomes(presence="idle")
    assert agent.record.last_turn.outcome == "interrupted"

    agent.direct("second")
    one_request(site, agent)
    assert interrupted()
    agent.until(lambda: site.hub.runbus("approvals", "--json").ok == [])
    assert not interrupted()


def test_a_session_with_no_login_is_in_error_before_any_turn(site, model):
    runtime = site.runtime("claude")
    del runtime.env["ANTHROPIC_AUTH_TOKEN"]
    agent = site.launch(runtime)
    agent.becomes(presence="error")
    assert agent.record.error.failure == "login"
