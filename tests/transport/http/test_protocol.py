"""Connections that idle, break off, ask to upgrade or never end their trailers."""

import asyncio
import json
import select
import socket
from contextlib import asynccontextmanager

import pytest
import websockets

from runbus.transport.federation.signatures import WINDOW, seconds_ahead
from runbus.transport.http.listeners import Listener

JOIN = b"POST /v1/join HTTP/1.1\r\nHost: localhost\r\n"


def connect(hub):
    return socket.create_connection(("127.0.0.1", int(hub.url.rpartition(":")[2])), 30)


def test_an_answer_is_dated(shared):
    with shared.response("GET", "/health") as response:
        assert abs(seconds_ahead(response.headers["date"] or "")) < WINDOW


def test_an_offer_of_http2_never_loses_a_body(shared, room):
    offer, token = {"Connection": "Upgrade", "Upgrade": "h2c"}, shared.token("upgrader", "send")
    with shared.response("POST", "/v1/invites", json.dumps({"run": room}), offer, token) as response:
        assert response.status == 400 and b"HTTP/1.1" in response.read()
    assert shared.http("GET", "/health", headers=offer)[0] == 200


def test_an_oversized_trailer_is_not_gathered(shared):
    with connect(shared) as client, pytest.raises(ConnectionError):
        client.sendall(JOIN + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n0\r\nX: " + b"x" * 32_000_000)


def test_a_body_that_breaks_off_is_no_fault_of_the_hub(hub):
    with connect(hub) as client:
        client.sendall(JOIN + b"Expect: 100-continue\r\nContent-Length: 9\r\n\r\n")
        assert b"100" in client.recv(100)
    hub.client.shutdown()
    hub.process.wait(30)
    assert "Traceback" not in hub.log()


@pytest.mark.parametrize("sent", [b"", b"\r\n", JOIN])
async def test_a_connection_that_never_finishes_a_request_is_closed(sent):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listener = Listener(lambda *_: None, listening)
        listener.config.timeout_keep_alive = 0.2
        await listener.open()
        reader, writer = await asyncio.open_connection(*listening.getsockname())
        writer.write(sent)
        try:
            assert await asyncio.wait_for(reader.read(), 20) == b""
        finally:
            writer.close()
            await listener.shutdown()


@asynccontextmanager
async def client_of(app):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listener = Listener(app, listening)
        await listener.open()
        reader, writer = await asyncio.open_connection(*listening.getsockname())
        try:
            async with asyncio.timeout(20):
                yield reader, writer
        finally:
            writer.close()
            await listener.shutdown()


async def test_a_head_goes_out_although_its_body_is_late_or_never_comes():
    seen = asyncio.Event()

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"4")]})
        if scope["path"] == "/late":
            await seen.wait()
            await send({"type": "http.response.body", "body": b"late"})

    async with client_of(app) as (reader, writer):
        writer.write(b"GET /late HTTP/1.1\r\n\r\nGET /never HTTP/1.1\r\n\r\n")
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        seen.set()
        rest = await reader.read()
        assert rest.startswith(b"lateHTTP/1.1 200") and rest.endswith(b"\r\n\r\n")


async def test_a_head_and_its_body_are_one_write():
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
        arrived = select.select([writer.get_extra_info("socket")], [], [], 0)[0]
        await send({"type": "http.response.body", "body": b"no" if arrived else b"ok"})

    async with client_of(app) as (reader, writer):
        writer.write(b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert (await reader.read()).endswith(b"\r\n\r\nok")


async def test_a_websocket_is_not_closed_for_being_idle():
    async def app(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        await send({"type": "websocket.send", "text": (await receive())["text"]})

    with socket.create_server(("127.0.0.1", 0)) as listening:
        listener, (host, port) = Listener(app, listening), listening.getsockname()
        listener.config.timeout_keep_alive = 6  # which the handshake must beat, also on a busy machine
        await listener.open()
        try:
            async with websockets.connect(f"ws://{host}:{port}", proxy=None) as talker:
                reader, writer = await asyncio.open_connection(host, port)
                await reader.read()  # a younger connection has timed out
                writer.close()
                await talker.send("still here")
                assert await talker.recv() == "still here"
        finally:
            await listener.shutdown()
