"""An MCP server keeps its connection to the hub from one call to the next."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runbus.agent.mailbox.quick_channel import QuickChannel
from runbus.client.home import socket_path
from runbus.rules.draft import new_key
from support.hub import note, refused


@pytest.fixture(params=["port", "socket"])
def address(request, hub):
    return hub.url if request.param == "port" else socket_path(str(hub.state))


def send(channel, run, text):
    return channel.call("POST", f"/v1/runs/{run}/messages", note(text, "operator"), key=new_key())["id"]


def test_a_refusal_that_comes_before_the_body_is_read_spoils_no_later_call(hub, run, address):
    good, bad = QuickChannel(address, hub.token("ada", "send")), QuickChannel(address, "wrong")
    for seq, size in enumerate((10, 100_000, 200_000, 3_000_000), 1):
        assert refused(send, bad, run, "x" * size).code == "unauthenticated"
        assert refused(send, good, run, "x" * (size + 8192)).code == "too-large"
        assert send(good, run, "t") == f"ada-{seq}"


def test_a_send_after_a_restart_is_stored_once(hub, run, address):
    channel = QuickChannel(address, hub.token("ada", "send"))
    send(channel, run, "before")
    hub.restart()
    send(channel, run, "after")
    assert hub.texts(run) == ["before", "after"]


def test_each_thread_gets_the_answer_to_its_own_call(hub, run, address):
    channel, texts = QuickChannel(address, hub.token("ada", "send")), list(map(str, range(200)))
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda text: send(channel, run, text), texts))
    assert {each.id: each.body["text"] for each in hub.client.log(run)} == dict(zip(ids, texts, strict=True))
