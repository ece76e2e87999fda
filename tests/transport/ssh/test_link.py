"""Framing, against a process that answers as each test scripts it."""

import asyncio
import sys

import pytest

from runbus.rules.link.greeting import Hello, NodeInfo
from runbus.rules.link.launches import Tail
from runbus.rules.link.transfer import NodePath, ReadPiece
from runbus.rules.link.wire import MAX_FRAME_BYTES
from runbus.rules.refusal import Refusal
from runbus.transport.ssh.link import PipeLink
from runbus.transport.ssh.pipe import LocalPipe

PRELUDE = """
import json, sys
def take(): return json.loads(sys.stdin.readline())
def say(text): print(text if isinstance(text, str) else json.dumps(text), flush=True)
"""


@pytest.fixture
async def node():
    pipe = LocalPipe()

    async def start(script):
        await pipe.start([sys.executable, "-S", "-c", f"{PRELUDE}\n{script}\nsys.stdin.read()"])
        return PipeLink(pipe, pipe.close, None, {}, None)

    yield start
    pipe.close()
    await pipe.wait_ended()


async def test_answers_find_their_calls_in_any_order_and_size(node):
    link = await node(
        "for call in reversed([take() for _ in range(4)]):"
        "  say({'id': call['id'], 'result': call['args']['agent'] * call['args']['lines']})"
    )
    sizes = [1, 1_000_000, 2, 300_000]
    assert await asyncio.gather(*(link.call(Tail("x", n), 60) for n in sizes)) == ["x" * n for n in sizes]


async def test_a_refusal_is_bounded_and_printable_and_keeps_the_link(node):
    link = await node(
        "say({'id': take()['id'], 'error': {'code': 'not-found', 'message': '\\x1b' + 'x' * 99999}})\n"
        "say({'id': take()['id'], 'result': {'host': 'h', 'python': '3.9'}})"
    )
    with pytest.raises(Refusal) as refused:
        await link.call(Tail("a", 1), 60)
    assert refused.value.code == "not-found"
    assert len(refused.value.message) < 3000 and refused.value.message.isprintable()
    assert await link.call(Hello("hub", "node"), 60) == NodeInfo("h", "3.9")


async def test_the_answer_to_an_abandoned_call_is_dropped(node):
    link = await node(
        "for call in [take(), take()]: say({'id': call['id'], 'result': call['args']['agent']})"
    )
    abandoned = asyncio.create_task(link.call(Tail("first", 1), 60))
    await asyncio.sleep(0)
    abandoned.cancel()
    assert await link.call(Tail("second", 1), 60) == "second"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("say('hello')", "bad frame"),
        ("say({'id': 1})", "bad frame"),
        ("say({'id': 1, 'result': 7})", "Expected `str`"),
        ("say({'id': 1, 'bytes': 5})", "other bytes"),
        ("say({'id': 2, 'result': ''})", "no open request"),
        ("say({'id': 1, 'error': {'code': 'x' * 99, 'message': ''}})", "bad frame"),
        ("""say('{"id": 1, "result": ' + '[' * 500000)""", "bad frame"),
        ("""sys.stdout.buffer.write(b'{"id": 1, "result": "\\xff"}'); say('')""", "bad frame"),
        (f"say({{'id': 1, 'result': 'x' * {MAX_FRAME_BYTES}}})", "over"),
        (f"print('x' * {MAX_FRAME_BYTES + 1}, end='', flush=True)", "over"),
        ("sys.exit('noise ' * 99999 + 'last words')", "last words"),
    ],
)
async def test_a_bad_answer_closes_the_link_with_the_reason(node, script, cause):
    link = await node(f"take()\n{script}")
    for _ in range(2):
        with pytest.raises(Refusal, match=cause) as refused:
            await link.call(Tail("a", 1), 60)
        assert refused.value.code == "link-lost" and len(refused.value.message) < 3000


async def test_a_piece_is_raw_bytes_of_exactly_the_length_that_was_asked_for(node):
    link = await node(
        "say({'id': take()['id'], 'bytes': 4}); say('a\\nb')\nsay({'id': take()['id'], 'bytes': 2**40})"
    )
    read = ReadPiece(NodePath(".", "blob"), 4, 0, 4)
    assert await link.call(read, 60) == b"a\nb\n"
    with pytest.raises(Refusal, match="other bytes"):
        await link.call(read, 60)
