"""Uploading the bytes of attachments, and downloading them. A launched agent uses its node's link."""

import asyncio
from functools import partial
from typing import Annotated

from litestar import get, put
from litestar.params import FromPath, HeaderParameter, PathParameter, QueryParameter
from litestar.response import Stream

from .....rules.authority import Access
from .....rules.link.partial_file import PartialFile
from .....rules.refusal import Refusal
from .....rules.text.file_names import file_names
from .....rules.work.attachments import Attachment, FileLimits, Upload, check_blob
from .....rules.work.previews import START_BYTES, FilePreview, preview_of
from .....services.blobs import begin, keep
from .....store.mail import blobs, messages
from ...call import BIGGEST, EVERYONE, OBSERVE, Call, InRun
from ...streaming import GIVES_BYTES, TakesBytes, open_whole, receive_into, serve_file
from ..mail import SENDERS

_Size = Annotated[int, QueryParameter(ge=0, le=BIGGEST, description="The bytes of the whole file.")]
_Offset = Annotated[int, QueryParameter(ge=0, le=BIGGEST, description="Where in the file the body belongs.")]
_Number = Annotated[int, PathParameter(ge=0, le=BIGGEST, description="Its place in `attachments`, from 0.")]
_Range = Annotated[str | None, HeaderParameter(name="Range", description="One range, such as `bytes=4096-`.")]


@get("/v1/uploads/limits", access=EVERYONE)
async def file_limits(request: Call) -> FileLimits:
    """How many bytes one file may have, and all of the hub's files together."""
    return FileLimits(request.controller.limits.file_bytes, request.controller.limits.total_file_bytes)


@put("/v1/uploads/{sha256:str}", access=SENDERS, request_max_body_size=None, operation_class=TakesBytes)
async def upload(request: Call, sha256: FromPath[str], size: _Size, offset: _Offset = 0) -> Upload:
    """Supply a file's bytes, whole or in pieces, so that a message of yours may name it.

    Begin with an empty body: that is refused if the file is too large or there is no room, and else says how
    many bytes are `held`. A body whose `offset` is not `held` is ignored. An upload that no message names is
    dropped after a day.
    """
    check_blob(sha256, size)
    controller, caller = request.controller, request.caller
    if await begin(controller, caller, sha256, size):
        return Upload(size, complete=True)
    place = blobs.incoming(request.site.state, caller.name, sha256)
    try:
        if not blobs.has_size(place, size):  # or it came whole just before a crash
            opening = partial(PartialFile, f"{place}.part", size, sha256, disk="The controller's disk")
            with await asyncio.to_thread(opening) as file:
                if offset == file.held:
                    await receive_into(file, request)
                if file.held < size:
                    return Upload(file.held, complete=False)
                await asyncio.to_thread(file.finish, str(place))
    except OSError as error:
        raise blobs.not_stored(error) from None
    except Refusal as refusal:
        if refusal.code == "hash-mismatch":
            await controller.write(lambda tx: blobs.forget(tx, caller.name, sha256))
        raise
    await keep(controller, caller.name, sha256, size)
    return Upload(size, complete=True)


@get(
    "/v1/messages/{message:str}/attachments/{number:int}",
    access=Access("observe", ("joined",)),
    **GIVES_BYTES,
)
async def download(
    request: Call, message: FromPath[str], number: _Number, run: InRun = None, wanted: _Range = None
) -> Stream:
    """The bytes of one file of a message that the caller may see. With `Range`, the status is 206."""
    file, name = _find(request, message, number, run)
    return await serve_file(blobs.path(request.site.state, file.sha256), file.size, file.sha256, name, wanted)


@get("/v1/messages/{message:str}/attachments/{number:int}/preview", access=OBSERVE)
async def preview_file(
    request: Call, message: FromPath[str], number: _Number, run: InRun = None
) -> FilePreview:
    """Whether a file is an image or text, by its bytes and never its name, and the start of a text."""
    file, _ = _find(request, message, number, run)

    def read_start() -> bytes:
        with open_whole(blobs.path(request.site.state, file.sha256), file.size) as opened:
            return opened.read(START_BYTES)

    return preview_of(file.name, file.size, await asyncio.to_thread(read_start))


def _find(request: Call, message: str, number: int, run: str | None) -> tuple[Attachment, str]:
    """Return a file of a message that the caller may see, and the safe name to save it under."""
    found = messages.find(request.controller.db, request.caller, request.run_filter(run), message)
    files = messages.view(found).attachments
    if number >= len(files):
        cause = f"{message} has no file numbered {number}."
        raise Refusal("unknown-attachment", cause, f"It has {len(files)}, numbered from 0.")
    return files[number], file_names(each.name for each in files)[number]
