"""Agents that wake each other, with no human step."""

import re

import pytest

from runbus.rules.requests import NewLaunch
from runbus.rules.wakes import DEFAULT_BUDGET
from support.hub import note
from support.model import Call
from support.site import answer, mail_in

pytestmark = pytest.mark.timeout(600)


def test_claude_asks_codex_on_another_node_and_gets_the_answer(site, model):
    def script(turn):
        if "ask-the-reviewer" in turn.fresh:
            return Call("runbus", "send", {"to": ["reviewer"], "type": "question", "text": "Is it safe?"})
        return next((answer(id, "It is.") for id, text in mail_in(turn.fresh) if text == "Is it safe?"), None)

    model.script = script
    codex = site.launch("codex", node="n2", label="reviewer", allow_bus_tools=True)
    claude = site.launch("claude", node="n1", task="ask-the-reviewer", allow_bus_tools=True)
    claude.until(lambda: list(site.hub.states(site.run).values()) == ["session-included"] * 2)
    said = [(each.agent, each.type, each.body["text"]) for each in site.client.log(site.run)]
    assert said == [(claude.name, "question", "Is it safe?"), (codex.name, "answer", "It is.")]
    claude.until(lambda: model.heard('"It is."') == 1)


def test_a_ring_of_three_stops_at_the_budget(site, model):
    def script(turn):
        for _, text in mail_in(turn.fresh):
            hop = int(re.fullmatch(r"hop (\d+)", text)[1]) + 1
            return Call("runbus", "send", {"to": [f"ring{hop % 3}"], "text": f"hop {hop}"})
        return None

    model.script = script
    ring = [site.launch("codex", label=f"ring{each}", allow_bus_tools=True) for each in range(3)]
    # Most of the budget goes to an agent that never starts, to keep the ring short.
    spent = DEFAULT_BUDGET - 7
    sink = site.client.launch(site.run, NewLaunch("n1", ["false"], adapter="acp", headless=True))
    spender = site.hub.puppet(site.run, "n1")
    for _ in range(spent):
        spender.mail.send(note("spend", sink.name))
    ring[0].direct("hop 0")

    def rests_after(wakes):
        """The operator's message and each wake were taken in, and the next message waits."""
        for hop in range(wakes + 2):
            ring[0].until(lambda hop=hop: f"hop {hop}" in site.hub.texts(site.run))
        for agent in ring:
            agent.becomes(presence="idle")
            agent.steps_pass()
        *taken, held = sorted(site.client.receipts(site.run), key=lambda each: each.id)[spent:]
        assert [each.state for each in taken] == ["session-included"] * (wakes + 1)
        assert held.state == "node-stored"
        assert "budget" in held.detail

    rests_after(7)
    site.client.change_wakes(site.run, add=2)
    rests_after(9)
