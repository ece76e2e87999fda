"""Sending a message with its files, and downloading them. Both resume, and hold only a piece in memory."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Optional

from ..rules.backoff import Backoff
from ..rules.draft import Draft, check_draft, request_key, without_paths
from ..rules.limits import Limits, file_too_large
from ..rules.link.partial_file import PartialFile
from ..rules.mail import Message, Sent
from ..rules.refusal import Refusal, quote, quote_path
from ..rules.roster import OWN_RUN
from ..rules.shapes import load
from ..rules.text.file_names import file_names
from ..rules.work.attachments import MISSING, Attachment, FileLimits, Upload, check_blob, check_count
from .channel import Channel, Unreachable
from .http import HttpChannel
from .local_files import (
    NOTHING_SENT,
    PIECE_BYTES,
    Progress,
    attachment_of,
    changed,
    if_interrupted,
    open_regular,
    pieces,
)
from .mail import route

_REQUEST_BYTES = 32 * 2**20
# A smaller file is hashed sooner than the hub could be asked for its limit.
_QUICK_BYTES = 16 * 2**20
# With no progress for this long, a transfer gives up. That outlasts a restart of the controller.
_PATIENCE_SECONDS = 30
_PASSING = ("busy", "incomplete", "unavailable", "overloaded")
_UPLOAD_RESUMES = "The message was not sent. Send it again, and the upload goes on where it ended."
_DOWNLOAD_RESUMES = "What has come is kept, and a repeat goes on from there."

# Called with a sentence when a transfer begins to wait for the controller.
Notify = Callable[[str], object]


@if_interrupted(NOTHING_SENT)
def attachments_of(
    channel: Channel, paths: Sequence[str], progress: Optional[Progress] = None
) -> list[Attachment]:
    """Hash files, for a draft's `attachments`. Any that could not be sent is refused before one is read."""
    check_count(len(paths))
    sizes: list[int] = []
    for path in paths:
        with open_regular(path) as file:
            sizes.append(os.fstat(file.fileno()).st_size)
    if sizes and max(sizes) > _QUICK_BYTES:
        limits = load(FileLimits, channel.call("GET", route("uploads", "limits")))
        if max(sizes) > limits.file_bytes:
            largest = quote_path(paths[sizes.index(max(sizes))])
            raise file_too_large(Limits(file_bytes=limits.file_bytes), largest, max(sizes))
    return [attachment_of(path, progress=share) for path, share in zip(paths, shares(sizes, progress))]


def shares(sizes: Sequence[int], progress: Optional[Progress]) -> list[Progress]:
    """Return a callback for each of several files, all of which report as one total."""

    def report(before: int, done: int, _: int) -> None:
        if progress:
            progress(before + done, sum(sizes))

    return [partial(report, sum(sizes[:index])) for index in range(len(sizes))]


def send_with_files(
    channel: HttpChannel,
    draft: Draft,
    run: str = OWN_RUN,
    key: Optional[str] = None,
    progress: Optional[Progress] = None,
    *,
    confirmation: Optional[str] = None,
) -> Sent:
    """Send a message, and upload from each attachment's `path` if the hub asks for the bytes.

    The message is tried first, so nothing is uploaded for one that is refused or was stored already.
    """
    check_draft(draft)
    path, key = route("runs", run, "messages", confirmation=confirmation), request_key(key)

    def post() -> Sent:
        with if_interrupted(f"The message may have been sent. Repeat it with --key {quote(key)}."):
            return load(Sent, channel.call("POST", path, without_paths(draft), key=key))

    try:
        return post()
    except Refusal as refusal:
        if refusal.code != MISSING:
            raise
    local = list({each.sha256: each for each in draft.attachments if each.path}.values())
    for each in local[1:]:  # no bytes go until all have room
        _persist(partial(_put, channel, each), lambda: 0, _UPLOAD_RESUMES)
    for each, share in zip(local, shares([each.size for each in local], progress)):
        upload(channel, each, share)
    return post()


def upload(channel: HttpChannel, attachment: Attachment, progress: Optional[Progress] = None) -> None:
    """Supply the bytes at the attachment's `path`, from where an earlier upload ended."""
    path, size, held = attachment.path or "", attachment.size, 0

    def body(start: int, end: int) -> Iterator[bytes]:
        for piece in pieces(file, start, end):
            yield piece
            start += len(piece)
            if progress:
                progress(start, size)

    def attempt() -> None:
        nonlocal held
        state = _put(channel, attachment)
        while not state.complete:
            held, end = state.held, min(size, state.held + _REQUEST_BYTES)
            state = _put(channel, attachment, held, end, body(held, end))

    with open_regular(path) as file:
        try:
            _persist(attempt, lambda: held, _UPLOAD_RESUMES)
        except Refusal as refusal:
            raise changed(path) if refusal.code == "hash-mismatch" else refusal from None
    if progress:
        progress(size, size)


def _put(
    channel: HttpChannel,
    file: Attachment,
    start: int = 0,
    end: int = 0,
    body: Optional[Iterator[bytes]] = None,
) -> Upload:
    path = route("uploads", file.sha256, size=file.size, offset=start)
    headers = {"Content-Type": "application/octet-stream", "Content-Length": str(end - start)}
    with channel.streaming("PUT", path, headers, body) as response:
        return load(Upload, json.loads(response.read()))


def download(
    channel: HttpChannel,
    message: Message,
    number: int,
    path: str,
    progress: Optional[Progress] = None,
    notify: Optional[Notify] = None,
) -> Attachment:
    """Save the file `message.attachments[number]` at `path`, and return it with that path.

    It appears whole and verified, for its owner alone and not executable. Other content is never replaced.
    """
    wanted = message.attachments[number]
    check_blob(wanted.sha256, wanted.size)
    source = route("messages", message.id, "attachments", number, run=message.run_id)
    staged, held = os.path.join(os.path.dirname(path), f".runbus-{wanted.sha256}.part"), 0

    def attempt() -> None:
        nonlocal held
        if is_saved(wanted, path):
            return
        with suppress(FileNotFoundError):
            if os.lstat(staged).st_nlink > 1:  # a download that was killed at its end: this is a saved file
                os.unlink(staged)
        with PartialFile(staged, wanted.size, wanted.sha256, disk=f"The disk of {quote_path(path)}") as file:
            try:
                for piece in _fetch(channel, source, file.held) if file.held < file.size else ():
                    file.write(piece)
                    held = file.held
                    if progress:
                        progress(held, file.size)
            finally:
                if file.size and not file.held:
                    file.discard()
            try:
                file.finish(path, replace=False)
            except FileExistsError:
                file.discard()
                if not is_saved(wanted, path):
                    raise

    try:
        _persist(attempt, lambda: held, _DOWNLOAD_RESUMES, notify)
    except Refusal as refusal:
        if refusal.code != "hash-mismatch":
            raise
        cause = f"The hub's copy of {quote(wanted.name)} does not match its SHA-256."
        remedy = f"Have files/{wanted.sha256} deleted in its state folder, and the file sent again."
        raise Refusal(refusal.code, cause, remedy) from None
    except OSError as error:
        cause = f"{quote_path(path)} cannot be written: {error.strerror}."
        raise Refusal("bad-path", cause, "Choose another folder.") from None
    if progress:
        progress(wanted.size, wanted.size)
    return replace(wanted, path=path)


def download_all(
    channel: HttpChannel,
    message: Message,
    folder: str,
    progress: Optional[Progress] = None,
    notify: Optional[Notify] = None,
) -> list[Attachment]:
    """Save a message's files in a folder, under harmless names. If any is taken, save the rest and refuse."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise Refusal("bad-path", f"{quote_path(folder)} is not a folder.", "Name a folder for the files.")
    files = message.attachments
    paths = [os.path.join(folder, name) for name in file_names(each.name for each in files)]
    taken: list[str] = []
    for number, share in enumerate(shares([each.size for each in files], progress)):
        try:
            download(channel, message, number, paths[number], share, notify)
        except Refusal as refusal:
            if refusal.code != "exists":
                raise
            taken.append(paths[number])
    if taken:
        cause = f"Left as it is, with other content: {', '.join(map(quote_path, taken))}."
        saved = f"{len(files) - len(taken)} of the {len(files)} files are saved."
        raise Refusal("exists", f"{cause} {saved}", "Move that away and repeat, or choose another folder.")
    return [replace(each, path=path) for each, path in zip(files, paths)]


def is_saved(attachment: Attachment, path: str) -> bool:
    """Tell whether `path` holds this file already. Refuse if anything else is there."""
    if not os.path.lexists(path):
        return False
    is_alike = not os.path.islink(path) and os.path.isfile(path) and os.path.getsize(path) == attachment.size
    if is_alike and attachment_of(path).sha256 == attachment.sha256:
        return True
    cause = f"{quote_path(path)} exists with other content, and was left as it is."
    raise Refusal("exists", cause, "Move it away, or choose another folder.")


def _fetch(channel: HttpChannel, source: str, start: int) -> Iterator[bytes]:
    with channel.streaming("GET", source, {"Range": f"bytes={start}-"} if start else {}) as response:
        skip = 0 if response.status == 206 else start  # a proxy may have dropped the range
        while piece := response.read1(PIECE_BYTES):
            yield piece[skip:]
            skip = max(0, skip - len(piece))


def _persist(
    attempt: Callable[[], object], done: Callable[[], int], outcome: str, notify: Optional[Notify] = None
) -> None:
    """Repeat a transfer through interruptions, for as long as it keeps moving. If it stops, say `outcome`.

    It starts over once after a wrong hash, since the bytes that an earlier transfer left may be at fault.
    """
    backoff, reached, moved, started_over = Backoff(0.2, 2), done(), time.monotonic(), False
    told_at = None
    with if_interrupted(outcome):
        while True:
            try:
                attempt()
                return
            except Refusal as refusal:
                if done() > reached:
                    reached, moved = done(), time.monotonic()
                if refusal.code == "hash-mismatch" and not started_over:
                    started_over, reached = True, 0
                    continue
                if not (isinstance(refusal, Unreachable) or refusal.code in _PASSING):
                    raise
                if time.monotonic() - moved > _PATIENCE_SECONDS:
                    raise type(refusal)(refusal.code, refusal.message, outcome) from None
                if notify and told_at != reached:
                    told_at = reached
                    notify(f"The transfer broke off. Trying again for {_PATIENCE_SECONDS} s. {outcome}")
            time.sleep(backoff.next())
