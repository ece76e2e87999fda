"""Grouped operations on each surface, and who is shown which tool, argument and line of the guide."""

import json
import os
from unittest.mock import patch

from runbus.cli.shell.candidates import candidates
from support.landers import Lander

LISTING = json.dumps(
    {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/list",
        "params": {
            "_meta": {
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        },
    }
)


def shown(agent, most_for_tools, most_for_guide):
    """Return each tool's arguments and the guide, once they are within their sizes."""
    listing, guide = agent.text("mcp", input=f"{LISTING}\n").out, agent.text("prompt").out
    assert len(listing.encode()) < most_for_tools and len(guide.encode()) < most_for_guide
    tools = {it["name"]: it["inputSchema"]["properties"] for it in json.loads(listing)["result"]["tools"]}
    assert f"MCP tools: {', '.join(tools)}." in guide
    return tools, guide


def test_a_plain_agent_is_shown_little(new_agent):
    tools, guide = shown(new_agent(), 3600, 2500)
    assert "claim" in tools["task"]["action"]["enum"] and "\ntask claim " in guide and "## Tasks" in guide
    assert not {"land", "agent"} & set(tools) and "commit" not in tools["send"]
    assert not [word for word in ("\nland", "--commit", "spawn") if word in guide]


def test_a_lead_with_a_repository_is_shown_everything(api, clone):
    lead = Lander(api.hub, api.use_repository(clone).id, "lead", may_launch={"worker": 6})
    tools, guide = shown(lead, 6000, 4000)
    assert "land" in tools and "commit" in tools["send"]
    assert tools["agent"]["action"]["enum"] == ["spawn", "stop", "interrupt"]
    assert all(word in guide for word in ("\nland", "--commit", "\nspawn ", "worker (6 alive at most)"))


def test_a_tool_takes_an_action_and_that_actions_arguments(api):
    ada = api.joined()
    blanks = {"id": "", "wait": 0, "page": 1, "after": [], "for": None}
    assert "ready" in ada.mcp("task", action="add", title="Lexer", **blanks)[0]
    assert "Lexer" in ada.mcp("task", action="list", title="")[0]
    for arguments, advice in (
        ({}, "task needs `action`. Use one of: add, list"),
        ({"action": "assign"}, "Use one of: add, list"),
        ({"action": ["add"]}, "must be a string"),
        ({"action": "show"}, "task show needs `id`"),
        ({"action": "claim", "title": "Lexer"}, "It takes: id, wait."),
    ):
        text, failed = ada.mcp("task", **arguments)
        assert failed and advice in text
    assert [each["state"] for each in ada("task", "list").ok] == ["ready"]


def test_a_group_has_subcommands_on_both_command_lines(api):
    ada = api.joined("ada")
    for words in (["task"], ["task", "finish"], ["task add", "Lexer"]):
        assert ada(*words).code == "usage"
    assert "`runbus-agent task show --help`" in ada("task", "show").out
    first = ada("task", "add", "Lexer").ok["id"]
    second = api.runbus("task", "add", "Parser", "--run", api.run, "--after", first, "--for", "ada").ok
    assert (second["state"], second["meant_for"]) == ("waiting", ada.name)
    assert api.runbus("task", "claim").code == "usage"

    attached = api.hub.runbus("attach", "--run", api.run, input=f"task cancel {first}\ntask list\n")
    assert attached.status == 0 and f"held by the failed or cancelled {first}" in attached.out

    def complete(*words):
        with patch.dict(os.environ, api.hub.env):
            return [each.value for each in candidates(list(words), "", api.run)]

    assert complete("task") == ["add", "list", "show", "release", "assign", "cancel"]
    assert complete("task", "show") == complete("task", "add", "--after") == [second["id"]]
    assert "ada" in complete("task", "assign", first)
