"""Claude Code retries a call for minutes before it fails the turn."""

import pytest

from support.model import Fail


@pytest.mark.timeout(200)
def test_a_connection_that_keeps_dropping_is_a_network_error_until_a_call_succeeds(site, model):
    runtime = site.runtime("claude")
    runtime.env.pop("CLAUDE_CODE_MAX_RETRIES", None)
    model.script = lambda _: Fail("network")
    agent = site.launch(runtime)
    agent.direct("Go.")
    error = agent.until(lambda: agent.record.error)
    assert error.failure == "network" and "still retrying" in error.words
    model.script = lambda _: "Back again."
    agent.becomes(presence="idle")
    assert agent.record.last_turn.words == "Back again."
