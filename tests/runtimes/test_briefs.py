"""A real runtime hears its brief at its start and after a compaction, and goes on after parking."""

import pytest

pytestmark = pytest.mark.timeout(400)


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_a_brief_outlasts_compaction_and_a_conversation_outlasts_parking(site, model, name):
    agent = site.launch(name, label="ada", brief="Guard the parser.", lead="boss")
    briefing = ("(ada)", "Your lead is boss.", "Guard the parser.")
    first = agent.takes_turn("first-mail", model)
    assert all(each in first for each in briefing)

    task = agent.tool("task", "add", "Mend the lexer")["id"]
    agent.tool("task", "claim", task)
    calls = len(model.ledger)
    agent.enter("/compact")
    agent.until(lambda: len(model.ledger) > calls)
    agent.becomes(presence="idle")
    if name == "opencode":  # its bridge writes the file once it has seen the compaction
        files = agent.spool.parents[1].rglob
        agent.until(lambda: any("lexer" in each.read_text() for each in files("identity.md")))
    compacted = agent.takes_turn("second-mail", model)
    wanted = (*briefing, f"{task} claimed by", "Mend the lexer")
    assert [each for each in wanted if each not in compacted] == []

    assert site.client.park_agent(agent.name).parked
    site.client.resume_agent(agent.name)
    agent.becomes(state="ready")
    assert "second-mail" in agent.takes_turn("third-mail", model)
    assert site.client.agent(agent.name).last_turn and not model.heard("Continue your work")
