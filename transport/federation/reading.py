"""Turns a verified activity into mail for one recipient."""

from typing import cast

from ...rules.body import TYPES, Body, MessageType
from ...rules.federation import Incoming, is_on, is_uri
from ...rules.refusal import Refusal, quote
from .discovery import Signer
from .html_text import text_of
from .origin import Document, as_document, as_list

_PLAIN = ("text/plain", "text/markdown")


def read(activity: Document, origin: str, signer: Signer, recipient: str, recipient_uri: str) -> Incoming:
    """Return the mail in a Create of a Note. Refuse any other activity, or one that is not the signer's."""
    note = as_document(activity.get("object"))
    authors = [activity.get("actor"), *as_list(note.get("attributedTo"))]
    if any(_uri(author) != signer.actor for author in authors):
        raise Refusal("forbidden", f"The activity is signed by {signer.actor}, but attributed to another.")
    if "Create" not in as_list(activity.get("type")) or "Note" not in as_list(note.get("type")):
        cause = f"This inbox takes no {quote(activity.get('type'))} of that kind."
        raise Refusal("unsupported", cause, "Send a Create with the Note inside it.")
    if not (activity_id := _uri(activity.get("id"))):
        raise Refusal("invalid", "The activity has no id.", "Give it a URI that stays the same in a retry.")
    uri = _uri(note.get("id"))
    to, cc = ([_uri(each) for each in as_list(note.get(field))] for field in ("to", "cc"))
    return Incoming(
        origin,
        activity_id,
        signer.address,
        recipient,
        *(_typed(note) or ("note", {"text": _text(note)})),
        subject=_string(note.get("runbus:subject")) or text_of(_string(note.get("summary"))),
        uri=uri if uri and is_on(origin, uri) else None,
        in_reply_to=_uri(note.get("inReplyTo")),
        re=_uri(note.get("runbus:re")),
        copied=recipient_uri in cc and recipient_uri not in to,
    )


def _typed(note: Document) -> tuple[MessageType, Body] | None:
    """Return the Note's runbus type and body, or None if it has no known type and so arrives as text."""
    kind, body = _string(note.get("runbus:type")), as_document(note.get("runbus:body"))
    if kind not in TYPES or not body:
        return None
    return cast(MessageType, kind), {name: value for name, value in body.items() if name not in ("id", "re")}


def _text(note: Document) -> str:
    source = as_document(note.get("source"))
    if source.get("mediaType") in _PLAIN and (text := _string(source.get("content"))):
        return text
    content = _string(note.get("content") or next(iter(as_document(note.get("contentMap")).values()), ""))
    if text := content if note.get("mediaType") in _PLAIN else text_of(content):
        return text
    raise Refusal("invalid", "The Note has no text.", "Put it in `content`.")


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _uri(value: object) -> str | None:
    """Return the URI of a reference, which is a URI, an object with an id, or a list of those."""
    first = next(iter(as_list(value)), None)
    uri = _string(as_document(first).get("id", first))
    return uri if is_uri(uri) else None
