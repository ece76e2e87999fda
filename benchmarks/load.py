"""Keep-alive HTTP clients, each with one send in flight.

They share the machine with what they measure, so requests are built beforehand and go over raw streams.
"""

import asyncio
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

import msgspec
import uvloop

from runbus.rules.draft import new_key

from .arrivals import Copy, Void
from .cluster import PATIENCE, RUN

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_EMPTY_BODY = len('{"text":""}')


class Load:
    """`count` notes with bodies of `size` bytes, from one client for each token, to recipients in turn."""

    def __init__(self, url: str, tokens: list[str], recipients: list[str], count: int, size: int) -> None:
        self._address = urlsplit(url)
        self._tokens = tokens
        self._notes = [
            (recipients[number % len(recipients)], f"{number} ".ljust(size - _EMPTY_BODY, "x"))
            for number in range(count)
        ]
        self._tails = [_tail(*note) for note in self._notes]
        self._answers = [b""] * count

    def run(self) -> None:
        """Returns once every send is acknowledged."""
        uvloop.run(self._run())

    def sent(self) -> Iterator[Copy]:
        for answer, note in zip(self._answers, self._notes, strict=True):
            yield Copy(msgspec.json.decode(answer)["id"], *note)

    async def _run(self) -> None:
        work = enumerate(self._tails)
        try:
            await asyncio.wait_for(asyncio.gather(*(self._client(t, work) for t in self._tokens)), PATIENCE)
        except TimeoutError:
            raise Void(f"{self._answers.count(b'')} sends had no answer after {PATIENCE} s.") from None

    async def _client(self, token: str, work: Iterator[tuple[int, bytes]]) -> None:
        start = (
            f"POST /v1/runs/{RUN}/messages HTTP/1.1\r\nHost: {self._address.netloc}\r\n"
            f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        ).encode()
        reader, writer = await asyncio.open_connection(self._address.hostname, self._address.port)
        try:
            for number, tail in work:
                writer.write(start + tail)
                head = await reader.readuntil(b"\r\n\r\n")
                length = _LENGTH.search(head)
                answer = await reader.readexactly(int(length[1])) if length else b""
                if not head.startswith(b"HTTP/1.1 201"):
                    raise Void(f"A send was refused: {head.splitlines()[0].decode()} {answer.decode()}")
                self._answers[number] = answer
        finally:
            writer.close()


def _tail(recipient: str, text: str) -> bytes:
    """The part of a request that is the same whichever client sends it."""
    draft = msgspec.json.encode({"to": [recipient], "type": "note", "body": {"text": text}})
    return f"Idempotency-Key: {new_key()}\r\nContent-Length: {len(draft)}\r\n\r\n".encode() + draft
