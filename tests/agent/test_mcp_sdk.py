"""The official SDK's client, over each transport and in the current revision and the one before it."""

import asyncio
import shutil
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from runbus.rules.text.wrapper import OPERATOR_NOTICE
from support.hub import note
from support.joined import invited, launched, node  # noqa: F401

MODES = {"2026-07-28": "auto", "2025-11-25": "legacy"}


@pytest.fixture(params=["stdio on a node", "stdio joined", "http"])
def transport(request):
    return request.param


@pytest.fixture
def me(transport, shared, room, node, tmp_path):  # noqa: F811
    if transport == "stdio on a node":
        return launched(shared, room, node, tmp_path, "me")
    return invited(shared, room, tmp_path, "me")


@pytest.fixture(params=MODES)
def connect(request, transport, me, shared):
    @asynccontextmanager
    async def connected():
        headers = {"Authorization": f"Bearer {me.token}"} if transport == "http" else {}
        async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
            if transport == "http":
                server = streamable_http_client(f"{shared.url}/mcp", http_client=http)
            else:
                tool = shutil.which("runbus-agent", path=me.env["PATH"])
                server = StdioServerParameters(command=tool, args=["mcp"], env=me.env, cwd=me.workspace)
            async with Client(server, mode=MODES[request.param]) as client:
                assert client.protocol_version == request.param
                yield client

    return connected


async def use(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    (content,) = result.content
    assert result.is_error == fails, content.text
    return content.text


async def test_every_tool_works(connect, me, shared, room):
    async with connect() as client:
        tools = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        writers = {name for name in tools if not tools[name].read_only_hint}
        assert writers == {"join", "read", "send", "task"} and not any(
            tools[name].destructive_hint for name in writers
        )

        assert f"You are {me.name} (me) in the run {room}.\n\n# runbus" in await use(
            client, "join", purpose="lexers"
        )
        assert '"purpose": "lexers"' in await use(client, "agents", words="lexers")
        assert await use(client, "inbox") == "No unread mail."
        assert "No mail came" in await use(client, "wait", timeout=0.1)

        waiting = asyncio.create_task(use(client, "wait", **{"from": "operator"}))
        assert await use(client, "receipts") == "No receipts."
        asked = shared.client.send(note("is the zebra ready?", me.name), room).id
        assert asked in await waiting and "zebra" not in await use(client, "inbox")
        assert f'{OPERATOR_NOTICE}\n{{"body": {{"text": "is the zebra ready?"}}}}\n</runbus>' in await use(
            client, "read", id=asked
        )
        assert await use(client, "inbox") == "No unread mail."

        assert f"Sent {me.name}-1 to operator" in await use(client, "send", reply_to=asked, text="it is")
        handoff = {"path": "/w/x", "status": "ready"}
        await use(client, "send", to="operator", type="handoff", body=handoff, subject="", cc=None)
        await use(client, "send", to=["@host"], text="friction")
        assert [(each.type, each.subject) for each in shared.client.log(room)[1:]] == [
            ("answer", None),
            ("handoff", None),
            ("note", "Report"),
        ]
        assert (await use(client, "read", id=asked, thread=True)).count("</runbus>") == 2
        assert asked in await use(client, "search", words="zebra")
        assert "host-stored" in await use(client, "receipts", id=f"{me.name}-1")


async def test_refusals_say_what_to_do_and_a_key_sends_once(connect, me, shared, room, tmp_path):
    async with connect() as client:
        for arguments, advice in (
            ({"to": ["operatr"], "text": "t"}, "Did you mean operator"),
            ({"to": ["operator"], "text": "x" * 9000}, "--attach FILE"),
            ({"to": ["operator"], "message": "t"}, "It takes: to, text"),
            ({"to": [7], "text": "t"}, "must be a string"),
            ({"to": ["operator"]}, "`text`, or `type` and `body`"),
            ({"to": ["late"], "text": "early"}, "late"),
        ):
            assert advice in await use(client, "send", fails=True, **arguments)
        assert "Check the id" in await use(client, "read", fails=True, id="nobody-1")
        assert "needs `id`" in await use(client, "read", fails=True)
        with pytest.raises(MCPError, match="There is no tool 'directory'"):
            await client.call_tool("directory", {})

        # A refusal is not remembered, and a wait that the client gave up spoils nothing.
        invited(shared, room, tmp_path, "late")
        assert "Sent" in await use(client, "send", to=["late"], text="early")
        with pytest.raises(MCPError):
            await client.call_tool("wait", {}, read_timeout_seconds=0.3)
        keyed = {"to": ["operator"], "text": "done", "key": "k"}
        both = await asyncio.gather(*(use(client, "send", **keyed) for _ in range(2)))
        assert sorted(each.startswith("Sent") for each in both) == [False, True]
        assert shared.texts(room) == ["early", "done"]
