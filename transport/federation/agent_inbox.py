"""Workarounds for where agent-inbox departs from ActivityPub, used if a peer's NodeInfo names it."""

import re

from ...rules.federation import Outgoing, split_address
from ...rules.refusal import Refusal
from .origin import Document, as_document

NAME = "agent-inbox"


def outward(activity: Document, outgoing: Outgoing) -> Document:
    """Adapt an activity for agent-inbox, which routes by the bare names in `to` and shows text as it came."""
    name, note = split_address(outgoing.recipient)[0], activity["object"]
    if name.lower() == "everyone":
        raise Refusal("peer-refused", "There, `everyone` is a broadcast.", "Name each recipient.")
    plain = {"content": note["source"]["content"], "summary": outgoing.message.subject}
    return activity | {"object": note | plain | {"to": [name], "cc": [], "mediaType": "text/plain"}}


def inward(activity: Document, origin: str) -> Document:
    """Adapt an activity from agent-inbox: mark its text as plain, and turn its bare ids into URIs."""
    note = as_document(activity.get("object")) | {"mediaType": "text/plain"}
    note["runbus:subject"] = note.get("summary")
    if own := re.search("/act/([0-9a-f]{32})/", str(activity.get("id"))):
        note["id"] = f"{origin}/objects/{own[1]}"
    if re.fullmatch("[0-9a-f]{32}", str(note.get("inReplyTo"))):
        note["inReplyTo"] = f"{origin}/objects/{note['inReplyTo']}"
    return activity | {"object": note}
