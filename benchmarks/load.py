"""Keep-alive HTTP clients, each with one request in flight.

They share the machine with what they measure, so requests are built beforehand and go over raw streams.
"""

import asyncio
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import msgspec
import uvloop

from runbus.rules.batch import MAX_BATCH
from runbus.rules.draft import new_key

from .arrivals import Copy, Void
from .cluster import PATIENCE, RUN
from .prose import prose

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Flood:
    """Posts each document once. A client is a path and the header that says who calls."""

    def __init__(self, url: str, clients: list[tuple[str, str]], documents: list[Any]) -> None:
        self._address = urlsplit(url)
        self._clients = clients
        self._tails = [
            f"Idempotency-Key: {new_key()}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
            for body in map(msgspec.json.encode, documents)
        ]
        self.answers = [(0, b"")] * len(documents)

    def run(self, *, may_refuse: bool = False) -> float:
        """Returns the seconds until the last answer."""
        began = time.monotonic()
        uvloop.run(self._run())
        seconds = time.monotonic() - began
        if not may_refuse and (refused := [body for status, body in self.answers if status >= 300]):
            raise Void(f"{len(refused)} requests were refused: {refused[0].decode()}")
        return seconds

    async def _run(self) -> None:
        work = enumerate(self._tails)
        try:
            await asyncio.wait_for(asyncio.gather(*(self._client(*c, work) for c in self._clients)), PATIENCE)
        except TimeoutError:
            raise Void(f"{self.answers.count((0, b''))} requests had no answer after {PATIENCE} s.") from None

    async def _client(self, path: str, identity: str, work: Iterator[tuple[int, bytes]]) -> None:
        start = (
            f"POST {path} HTTP/1.1\r\nHost: {self._address.netloc}\r\n"
            f"{identity}\r\nContent-Type: application/json\r\n"
        ).encode()
        reader, writer = await asyncio.open_connection(self._address.hostname, self._address.port)
        try:
            for number, tail in work:
                writer.write(start + tail)
                head = await reader.readuntil(b"\r\n\r\n")
                length = _LENGTH.search(head)
                body = await reader.readexactly(int(length[1])) if length else b""
                self.answers[number] = int(head[9:12]), body
        finally:
            writer.close()


def bearers(path: str, tokens: list[str]) -> list[tuple[str, str]]:
    return [(path, f"Authorization: Bearer {token}") for token in tokens]


def draft(text: str, *to: str) -> dict[str, Any]:
    return {"to": to, "type": "note", "body": {"text": text}}


def notes(recipients: list[str], count: int, size: int, width: int = 1) -> list[dict[str, Any]]:
    """Drafts with bodies of `size` bytes, to `width` recipients each, in turn."""
    ring = recipients * 2
    return [draft(prose(size), *ring[each % len(recipients) :][:width]) for each in range(count)]


class Load(Flood):
    """`count` sends, from one client for each token."""

    def __init__(
        self, url: str, tokens: list[str], recipients: list[str], count: int, size: int, width: int = 1
    ) -> None:
        self._notes = notes(recipients, count, size, width)
        super().__init__(url, bearers(f"/v1/runs/{RUN}/messages", tokens), self._notes)

    def sent(self) -> Iterator[Copy]:
        for (status, answer), note in zip(self.answers, self._notes, strict=True):
            if status == 201:
                yield from _copies(msgspec.json.decode(answer), note)


class BatchLoad(Flood):
    """The same, in full batches."""

    def __init__(self, url: str, tokens: list[str], recipients: list[str], count: int, size: int) -> None:
        self._notes = notes(recipients, count, size)
        keyed = [{"key": new_key(), "draft": note} for note in self._notes]
        batches = [{"messages": keyed[at : at + MAX_BATCH]} for at in range(0, count, MAX_BATCH)]
        super().__init__(url, bearers(f"/v1/runs/{RUN}/batches", tokens), batches)

    def sent(self) -> Iterator[Copy]:
        results = (each for _, answer in self.answers for each in msgspec.json.decode(answer))
        for result, note in zip(results, self._notes, strict=True):
            if not result["sent"]:
                raise Void(f"A message of a batch was refused: {result['error']}")
            yield from _copies(result["sent"], note)


def _copies(sent: dict[str, Any], note: dict[str, Any]) -> Iterator[Copy]:
    return (Copy(sent["id"], name, note["body"]["text"]) for name in note["to"])
