"""The handlers of the verbs that send, over any mailbox."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Optional, cast

from ..rules.draft import ALL, HOST, Draft, Mode, answered, as_written, reply_draft, report_draft
from ..rules.mail import Sent
from ..rules.names import known_as, split_id
from ..rules.refusal import Refusal
from ..rules.shapes import encode
from ..rules.text.wrapper import (
    one_line,
    printable,
)
from .caller import Context, LocalCaller
from .compose import ONLY_FILES, check_not_a_file, compose
from .mailbox import unshown
from .mailbox.mailbox import Mailbox, Output, Posted


def send(
    context: Context,
    key: Optional[str],
    attach: list[str],
    attach_text: Optional[dict[str, Any]],
    commit: Optional[str],
    **fields: Any,
) -> Output:
    """Send a message. A tool's call is safe to repeat, and its plain text to the host is a report."""
    draft = compose(**fields, has_files=bool(attach or attach_text or commit))
    if not context.is_tool:
        check_not_a_file(fields["text"], attach)
    elif draft.to == [HOST] and {name for name in fields if fields[name]} == {"to", "text"}:
        draft = report_draft(fields["text"])
    return _send_commit(
        context, draft, commit, partial(_send, context, key=key, paths=attach, texts=attach_text)
    )


def reply(
    context: Context,
    message: str,
    text: Optional[str],
    attach: list[str],
    commit: Optional[str],
    mode: Optional[Mode],
    key: Optional[str],
) -> Output:
    if text is None and not attach and not commit:
        raise Refusal("usage", "The reply is empty.", "Give TEXT, --attach FILE or --commit REF.")
    check_not_a_file(text, attach)
    draft = reply_draft(message, ONLY_FILES if text is None else text, mode)
    return _send_commit(context, draft, commit, partial(_send, context, key=key, paths=attach))


def report(context: Context, text: str, key: Optional[str]) -> Output:
    return _send(context, report_draft(text), key, [])


def _send_commit(
    context: Context, draft: Draft, revision: Optional[str], send: Callable[[Draft], Output]
) -> Output:
    """Call `send` with the draft, to which is added the commit that `revision` names now, if it is given."""
    if revision is None:
        return send(draft)
    from .commits import carried

    it = carried(context, revision)
    if has_outbox := isinstance(context, LocalCaller) and context.spool:
        it.keep()
    output = send(replace(draft, commit=it.commit))
    if has_outbox and "id" in cast("dict[str, object]", output.document or {}):  # the hub has it
        it.release()
    caution = it.caution()
    return output._replace(text=f"{output.text} Commit: {it.commit[:12]}.{caution}", aside=caution.strip())


def _send(
    context: Context,
    draft: Draft,
    key: Optional[str],
    paths: list[str],
    texts: Optional[dict[str, Any]] = None,
) -> Output:
    mailbox = context.mailbox()
    if not (paths or texts or draft.type == "handoff"):
        return _post(context, mailbox, draft, key, partial(mailbox.send, draft))
    from .attachments.progress import Progress
    from .attachments.sources import opened

    with opened(context, mailbox, draft, paths, texts) as (files, why), Progress(context.is_tool) as progress:
        if not files:
            output = _post(context, mailbox, draft, key, partial(mailbox.send, draft))
            aside = printable(f"Only its path goes, and no file. {why}")
            return output._replace(text=f"{output.text} {aside}", aside=aside)
        post = partial(mailbox.send_files, draft, sources=files, progress=progress)
        output = _post(context, mailbox, draft, key, post, [(it.name, it.size, it.version) for it in files])
    return output._replace(text=f"{output.text} Attached: {one_line([each.name for each in files])}.")


def _post(
    context: Context,
    mailbox: Mailbox,
    draft: Draft,
    key: Optional[str],
    post: Callable[[Optional[str]], Posted],
    files: object = None,
) -> Output:
    """Call `post` with a request key. `files` tells a tool's repeat from a send of other files."""
    if not context.is_tool:
        output = _posted(mailbox, draft, post(key))
        caution = " If its key was used before, this is that earlier message, and nothing new was sent."
        return output._replace(text=output.text + caution) if key else output
    from .mailbox.request_keys import write_once

    content = as_written(repr(key), draft) + (encode(files) if files else b"")
    if not files:  # a spool can sync the key and the message at once
        post = partial(mailbox.send, draft, after=mailbox.scratch())
    posted, repeat = write_once(mailbox, content, key, context.cancelled, post, write_syncs=not files)
    if not repeat:
        return _posted(mailbox, draft, posted)
    where = (
        f"The hub has it once, as {posted.sent.id}" if posted.sent else "It is in the outbox, and goes once"
    )
    return Output(None, repeated(key, f"no second message was made. {where}"))


def repeated(key: Optional[str], outcome: str) -> str:
    earlier, anew = ("with the same key", "pass a new `key`") if key else ("that got no answer", "call again")
    return f"This repeats a call {earlier}, so {outcome}. For another, {anew}."


def _posted(mailbox: Mailbox, draft: Draft, result: Posted) -> Output:
    key, sent, waiting = result
    if (original := answered(draft)) and split_id(original):
        unshown.forget(mailbox, original)
    if sent:
        labels = _written_labels(mailbox, draft, sent)
        copies = "; ".join(
            f"{known_as(each.to, labels.get(each.to))}: delivery {each.id}, {each.state}"
            for each in sent.deliveries
        )
        warnings = "".join(
            f" {known_as(each.to, labels.get(each.to))} {each.warning}."
            for each in sent.deliveries
            if each.warning
        )
        return Output({**vars(sent), "key": key}, printable(f"Sent {sent.id} to {copies}.{warnings}"))
    why = f"It waits: {waiting}" if waiting else "It goes out as soon as the controller answers."
    text = f"Saved in the outbox with key {one_line(key)}; do not send it again. {why}"
    text += " If the hub refuses it, `inbox` and `wait` will say so."
    reason = {"waiting": waiting} if waiting else {}
    return Output({"key": key, "state": "outbox", **reason}, printable(text))


def _written_labels(mailbox: Mailbox, draft: Draft, sent: Sent) -> dict[str, Optional[str]]:
    """Return the recipients' labels, from the draft or the mail that it answers, to fetch no roster."""
    written, names = draft.to + draft.cc, [each.to for each in sent.deliveries]
    if draft.reply_to and not draft.to:
        with suppress(Refusal):
            original = mailbox.peek(draft.reply_to)
            return {original.agent: original.label}
    if HOST in written or ALL in written or len(written) != len(names):
        return {}
    return {name: label for name, label in zip(names, written) if label != name and "@" not in label}
