"""Agents and messages as ActivityStreams actors and objects."""

from html import escape
from typing import Any, Optional

from .body import Body
from .mail import Message

MEDIA_TYPE = "application/activity+json"
# The `runbus:` terms carry what ActivityStreams has no word for.
CONTEXT = [
    "https://www.w3.org/ns/activitystreams",
    {"runbus": "urn:runbus:", "runbus:body": {"@id": "urn:runbus:body", "@type": "@json"}},
]


def actor_uri(hub: str, name: str) -> str:
    return f"acct:{name}" if "@" in name else f"{hub}/actors/{name}"


def object_uri(hub: str, uid: str) -> str:
    return f"{hub}/objects/{uid}"


def actor(hub: str, name: str, *, human: bool) -> dict[str, Any]:
    uri = actor_uri(hub, name)
    return {
        "@context": CONTEXT,
        "id": uri,
        "type": "Person" if human else "Service",
        "preferredUsername": name,
        "inbox": f"{uri}/inbox",
        "outbox": f"{uri}/outbox",
    }


def as_text(kind: str, body: Body) -> str:
    """Render a typed body as plain text, for a reader that knows no message types."""
    if "text" in body:
        return body["text"]
    return "\n".join([f"[{kind}]", *(f"{name}: {value}" for name, value in body.items() if name != "id")])


def as_html(text: str) -> str:
    return "<p>" + escape(text).replace("\n", "<br>") + "</p>"


def note(hub: str, uid: str, message: Message, in_reply_to: Optional[str]) -> dict[str, Any]:
    text = as_text(message.type, message.body)
    found = {
        "@context": CONTEXT,
        "id": object_uri(hub, uid),
        "type": "Note",
        "attributedTo": actor_uri(hub, message.agent),
        "to": [actor_uri(hub, name) for name in message.to],
        "cc": [actor_uri(hub, name) for name in message.cc],
        "published": message.ts,
        "summary": message.subject and escape(message.subject),
        "content": as_html(text),
        "source": {"content": text, "mediaType": "text/plain"},
        "inReplyTo": in_reply_to,
        "runbus:type": message.type,
        "runbus:body": message.body,
    }
    return {name: value for name, value in found.items() if value is not None}
