"""What needs no hub: HTML, the cache, and the limit on time."""

import asyncio
import ssl
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from hypothesis import given, strategies

from runbus.rules.refusal import Refusal
from runbus.transport.federation import inbound, origin
from runbus.transport.federation.discovery import Discovery
from runbus.transport.federation.html_text import text_of
from runbus.transport.federation.peer_cache import PeerCache
from runbus.transport.federation.signatures import WINDOW, Post, seconds_ahead


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>a<br>b</p><p>c &lt;d&gt; &amp;</p>", "a\nb\n\nc <d> &"),
        ("a < b && c", "a < b && c"),
        ("<pre>if x:\n    y</pre>", "if x:\n    y"),
        ("<ul><li>a</li><li>b</li></ul>", "- a\n- b"),
        ('<a href="urn:a">this</a> <a href="urn:b"><b>urn:</b>b</a>', "this (urn:a) urn:b"),
        ("a<script>b<i>c</i></script><style>d</style><!-- e -->f", "af"),
        ("if a <b and c &lt; d", "if a <b and c < d"),
        ("<![odd[ x", "<![odd[ x"),
    ],
)
def test_html_becomes_text(html, text):
    assert text_of(html) == text


@given(
    strategies.lists(strategies.sampled_from([*"<>![]&#;/-=\"' ax9", "<a href", "</a>", "&#" + "9" * 5000]))
)
def test_no_html_is_too_broken_to_read(pieces):
    assert text_of("start " + "".join(pieces)).startswith("start")


def test_a_date_with_no_zone_is_not_local_time(monkeypatch):
    with monkeypatch.context() as far_east:
        far_east.setenv("TZ", "JST-9")
        time.tzset()
        ahead = [seconds_ahead(date) for date in (formatdate(), time.asctime(time.gmtime()))]
    time.tzset()
    assert all(abs(each) < WINDOW for each in ahead)


async def test_cached_look_ups_are_shared_bounded_and_expire():
    asked = []

    async def look(name):
        asked.append(name)
        return name.upper()

    kept, fleeting = PeerCache(look, size=2), PeerCache(look, seconds=0)
    assert await asyncio.gather(kept("a"), kept("a")) == ["A", "A"]
    for name in "bcbca":
        await kept(name)
    for name in "zz":
        await fleeting(name)
    assert "".join(asked) == "abcazz"


@pytest.mark.parametrize(("method", "code"), [("POST", "outcome-unknown"), ("GET", "peer-unreachable")])
async def test_an_answer_that_never_ends_times_out_and_leaves_a_post_in_doubt(method, code):
    ended = asyncio.Event()

    async def stall(reader, writer):
        writer.write(b"HTTP/1.1 503 Later\r\n")
        await reader.read()
        writer.close()
        ended.set()

    async with await asyncio.start_server(stall, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        peer = origin.Origin(url, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), lambda: None, seconds=1)
        with pytest.raises(Refusal, match="timed out") as caught:
            await peer.request(method, "/", {})
        await peer.close()
        await ended.wait()
    assert caught.value.code == code


async def test_a_forger_with_many_addresses_cannot_flood_a_peer_with_look_ups(monkeypatch):
    async def document(url, *_):
        asked.append(url)
        raise Refusal("peer-refused", "There is no such page.")

    asked, url, codes = [], "https://peer.example", []
    monkeypatch.setattr(inbound, "time", SimpleNamespace(monotonic=lambda: 0))
    receiver = inbound.Receiver(url, Discovery(SimpleNamespace(url=url, document=document)), 100)
    for number in range(300):
        with pytest.raises(Refusal) as refused:
            await receiver.receive(
                Post(url, "/", {}, b""), f"{url}/key/{number}", "operator", f"source {number}"
            )
        codes.append(refused.value.code)
    assert codes == ["bad-signature"] * 200 + ["rate-limited"] * 100
    assert sum("/key/" in each for each in asked) == 200
