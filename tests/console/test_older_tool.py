"""An agent whose tool is older than the hub's is marked, with the step that renews it."""

import json
from contextlib import closing

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.client.http import HttpChannel
from runbus.client.joined import join
from runbus.rules.joining import Join, NewInvite
from runbus.rules.link.user_agent import RELEASE
from support.hub import note


def test_a_joined_agent_is_marked_by_its_last_call_from_runbus(api, visit):
    client = api.operator
    with closing(HttpChannel(api.hub.url)) as channel:
        scout = join(channel, Join(client.invite(NewInvite(api.run)).invite))

    def is_older_after_a_call_by(user_agent, method="GET", path="/v1/inbox", body=None):
        headers = {"User-Agent": user_agent, "Content-Type": "application/json"}
        assert api.hub.http(method, path, body, headers, scout.token)[0] == 200
        client.send(note("Writes commit in order.", "operator"), api.run)
        return client.agent(scout.name).older_tool

    tool_call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "inbox"}})
    assert not is_older_after_a_call_by("an-mcp-client/1", "POST", "/mcp", tool_call)
    assert not is_older_after_a_call_by("runbus/one")
    assert is_older_after_a_call_by(f"runbus/{RELEASE - 1}")
    assert is_older_after_a_call_by("curl/8")
    page = visit(sign_in_link(client), f"runs/{client.run(api.run).id}/agents")
    expect(page.get_by_text("older tool", exact=True)).to_be_visible()
    page.goto(f"{page.url}/{scout.name}")
    expect(page.get_by_text("upgrade runbus on the agent's machine")).to_be_visible()
    assert not is_older_after_a_call_by(f"runbus/{RELEASE}")
