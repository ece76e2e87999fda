"""Builds the documents that peers see. None of them reveals a run, a node, a label or a profile."""

from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from ...rules import activity
from ...rules.federation import Outgoing, authority_of

NODEINFO = "http://nodeinfo.diaspora.software/ns/schema"


def key_id(hub: str, name: str) -> str:
    return f"{activity.actor_uri(hub, name)}#main-key"


def webfinger(hub: str, name: str) -> dict[str, Any]:
    link = {"rel": "self", "type": activity.MEDIA_TYPE, "href": activity.actor_uri(hub, name)}
    return {"subject": f"acct:{name}@{authority_of(hub)}", "links": [link]}


def nodeinfo_index(hub: str) -> dict[str, Any]:
    return {"links": [{"rel": f"{NODEINFO}/2.1", "href": f"{hub}/nodeinfo/2.1"}]}


def nodeinfo() -> dict[str, Any]:
    return {
        "version": "2.1",
        "software": {"name": "runbus", "version": version("runbus")},
        "protocols": ["activitypub"],
        "services": {"inbound": [], "outbound": []},
        "openRegistrations": False,
        "usage": {"users": {}},
        "metadata": {"signatures": ["rfc9421", "draft-cavage"]},
    }


def public_actor(hub: str, name: str, pem: str, *, human: bool) -> dict[str, Any]:
    found = activity.actor(hub, name, human=human)
    return found | {
        "@context": [activity.CONTEXT[0], "https://w3id.org/security/v1"],
        "publicKey": {"id": key_id(hub, name), "owner": found["id"], "publicKeyPem": pem},
    }


def create(outgoing: Outgoing, actors: dict[str, str]) -> dict[str, Any]:
    """Build a message's Create activity. `actors` maps the addresses of this peer's recipients to URIs."""
    hub, message = outgoing.hub, outgoing.message
    # Message ids mean nothing there, and would reveal how much the sender writes.
    body = {name: value for name, value in message.body.items() if name not in ("id", "re")}
    note = activity.note(hub, outgoing.uid, replace(message, body=body), outgoing.in_reply_to)
    audience = {
        field: [actors[name] for name in names if name in actors]
        for field, names in (("to", message.to), ("cc", message.cc))
    }
    # Mastodon notifies only those who are mentioned.
    tags = [{"type": "Mention", "href": uri, "name": f"@{address}"} for address, uri in actors.items()]
    exact = {"runbus:re": outgoing.re, "runbus:subject": message.subject}
    return {
        "@context": note.pop("@context"),
        # Some peers store an activity once for all of their inboxes, so each copy has its own id.
        "id": f"{hub}/activities/{sha256(f'{outgoing.uid} {outgoing.recipient}'.encode()).hexdigest()[:32]}",
        "type": "Create",
        "actor": note["attributedTo"],
        "published": message.ts,
        **audience,
        "object": note | audience | {"tag": tags} | {name: value for name, value in exact.items() if value},
    }
