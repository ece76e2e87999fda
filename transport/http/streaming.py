"""Large bodies, streamed between a request and a file. No more than a piece is ever in memory."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from litestar.background_tasks import BackgroundTask
from litestar.openapi.spec import OpenAPIMediaType, OpenAPIType, Operation, RequestBody, Schema
from litestar.response import Stream

from ...rules.link.partial_file import PartialFile
from ...rules.refusal import Refusal
from .call import Call

BYTES = "application/octet-stream"
# The options of a route that answers with bytes.
GIVES_BYTES: dict[str, Any] = {"media_type": BYTES, "content_media_type": BYTES}

_PIECE_BYTES = 512 * 1024
# A sender whose connection died unnoticed holds its partial file's lock for this long.
_STALL_SECONDS = 20
_ONE_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_NEVER_RUN = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass
class TakesBytes(Operation):
    """The OpenAPI entry of a route that reads its body as a stream."""

    def __post_init__(self) -> None:
        schema = Schema(type=OpenAPIType.STRING, content_media_type=BYTES)
        self.request_body = RequestBody({BYTES: OpenAPIMediaType(schema)})


async def receive_into(file: PartialFile, request: Call) -> None:
    """Add the request's body to the file. What came before an interruption stays."""
    pieces = request.stream()
    try:
        while piece := await asyncio.wait_for(anext(pieces, b""), _STALL_SECONDS):
            await asyncio.to_thread(file.write, piece)
    except TimeoutError:
        raise Refusal("incomplete", f"No bytes came for {_STALL_SECONDS} s.", "Send the rest.") from None
    finally:
        await pieces.aclose()


async def serve_file(path: Path, size: int, sha256: str, name: str, wanted: str | None) -> Stream:
    """Answer with a file, or the `wanted` range of it, as a download that no browser shows or runs."""
    part = _range_of(wanted, size)
    start, end = part or (0, size)
    headers = _NEVER_RUN | {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Length": str(end - start),
        "Accept-Ranges": "bytes",
        "ETag": f'"{sha256}"',
    }
    if part:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    file = await asyncio.to_thread(open_whole, path, size)
    return Stream(
        _pieces(file, start, end),
        status_code=206 if part else 200,
        media_type=BYTES,
        headers=headers,
        background=BackgroundTask(_close, file),
    )


def _range_of(header: str | None, size: int) -> tuple[int, int] | None:
    """Return the start and end of the one range asked for. Any other header is ignored, as HTTP allows."""
    first, last = asked.groups() if (asked := _ONE_RANGE.fullmatch(header or "")) else ("", "")
    if not (first or last) or (first and last and int(last) < int(first)):
        return None
    start = int(first) if first else max(0, size - int(last))
    if start >= size:
        raise Refusal("bad-range", f"The range lies outside the file's {size:,} bytes.", "Ask for less.")
    return start, min(size, int(last) + 1) if first and last else size


def open_whole(path: Path, size: int) -> BinaryIO:
    try:
        if path.stat().st_size == size:
            return path.open("rb", buffering=0)
        problem = "It has the wrong size"
    except OSError as error:
        problem = error.strerror
    cause = f"The controller cannot read its copy of this file: {problem}."
    raise Refusal("damaged", cause, "Have it sent again, or restore it from a backup.")


async def _pieces(file: BinaryIO, start: int, end: int) -> AsyncIterator[bytes]:
    for offset in range(start, end, _PIECE_BYTES):
        yield await asyncio.to_thread(os.pread, file.fileno(), min(_PIECE_BYTES, end - offset), offset)


async def _close(file: BinaryIO) -> None:
    file.close()
