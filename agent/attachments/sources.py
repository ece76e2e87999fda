"""Opens what a send attaches. Each file is opened once, and its bytes are read from that descriptor."""

import os
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, Optional

from ...client.local_files import NOTHING_SENT, changed, has_content, name_of, open_regular
from ...rules.draft import Draft, check_draft
from ...rules.limits import Limits, file_too_large
from ...rules.link.partial_file import is_full, no_room
from ...rules.refusal import Refusal, quote, quote_path
from ...rules.shapes import check_text, load
from ...rules.work.attachments import Attachment, FileLimits, check_attachments, check_count, in_units
from ..caller import Context, LocalCaller
from ..mailbox.mailbox import Mailbox

# A handoff carries a larger file only when told to.
HANDOFF_BYTES = 16 * 2**20
# Reading a smaller file takes little longer than asking the hub for its limit.
_ASK_FIRST_BYTES = 128 * 2**20


class Source(NamedTuple):
    """An open regular file. `path` opens it again, and `version` changes when its content does."""

    name: str
    size: int
    descriptor: int
    path: str
    version: object


@contextmanager
def opened(
    context: Context, mailbox: Mailbox, draft: Draft, paths: Sequence[str], texts: Optional[dict[str, Any]]
) -> Generator[tuple[list[Source], str], None, None]:
    """Yield the files at `paths`, a file for each of `texts`, and a handoff's own file. Or refuse.

    With them comes why a handoff's file stays behind, if it does.
    """
    check_draft(draft)
    check_count(len(paths) + len(texts or ()))
    with ExitStack() as closing:
        sources = [_file(context, each, closing) for each in paths]
        sources += [_text(*each, closing) for each in (texts or {}).items()]
        why = ""
        if draft.type == "handoff" and not sources:
            try:
                sources = [_handed_off(context, mailbox, draft, closing)]
            except Refusal as refusal:
                why = refusal.message.removesuffix(NOTHING_SENT).rstrip()
        check_attachments([Attachment(each.name, 0, "0" * 64) for each in sources])
        _check_sizes(mailbox, sources)
        yield sources, why


def _file(context: Context, path: str, closing: ExitStack) -> Source:
    if not isinstance(context, LocalCaller):
        cause = "Over HTTP this tool runs on the hub, which cannot read your files."
        raise Refusal("forbidden", cause, "Give the content in `attach_text`.")
    if context.is_tool:
        from . import allowed

        file = closing.enter_context(open_regular(allowed.resolve(context, path), allowed.open_without_links))
    else:
        file = closing.enter_context(open_regular(path))
    found, again = os.fstat(file.fileno()), f"/dev/fd/{file.fileno()}" if context.is_tool else path
    if not found.st_size and has_content(file):
        raise changed(path)
    return Source(name_of(path), found.st_size, file.fileno(), again, (found.st_ino, found.st_mtime_ns))


def _text(name: str, text: object, closing: ExitStack) -> Source:
    from tempfile import TemporaryFile

    if not isinstance(text, str):
        raise Refusal("invalid", f"In `attach_text`, {quote(name)} is not text.", 'Give {"NAME": "TEXT"}.')
    check_text(text, f"The text of {quote(name)}")
    data = text.encode()
    try:
        descriptor = closing.enter_context(TemporaryFile(buffering=0)).fileno()  # noqa: SIM115
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
    except OSError as error:
        if is_full(error):
            raise no_room("The temporary folder", len(data)) from None
        raise Refusal("node-error", f"The text cannot be saved: {error.strerror}.") from None
    return Source(name, len(data), descriptor, f"/dev/fd/{descriptor}", text)


def _handed_off(context: Context, mailbox: Mailbox, draft: Draft, closing: ExitStack) -> Source:
    """Return the file that a handoff's `path` names, or refuse if it cannot go along."""
    source = _file(context, path := draft.body["path"], closing)
    to = draft.to or ([mailbox.peek(draft.reply_to).agent] if draft.reply_to else [])
    if any("@" in each[1:] for each in (*to, *draft.cc)):
        raise Refusal("unsupported", "Files do not go to a peer hub.", "Put what matters in the text.")
    if source.size > HANDOFF_BYTES:
        cause = f"{quote_path(path)} has {in_units(source.size)}, over a handoff's {in_units(HANDOFF_BYTES)}."
        raise Refusal("too-large", cause, "Attach it to send it.")
    return source


def _check_sizes(mailbox: Mailbox, sources: list[Source]) -> None:
    """Refuse a file that is far too large before reading it. With no answer, the hub judges it later."""
    large, limit = [each for each in sources if each.size > _ASK_FIRST_BYTES], None
    if large and not mailbox.is_cut_off():
        with suppress(Refusal):
            limit = load(FileLimits, mailbox.client.channel.call("GET", "/v1/uploads/limits")).file_bytes
    for each in large:
        if limit is not None and each.size > limit:
            raise file_too_large(Limits(file_bytes=limit), quote(each.name), each.size)
