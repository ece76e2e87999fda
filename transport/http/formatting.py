"""Adds the trees of texts to the answer of any GET that asks for them with `formatted=FIELD,FIELD`."""

import asyncio
from collections.abc import Iterator
from typing import Any, cast
from urllib.parse import parse_qs

import msgspec
from litestar.connection import ASGIConnection
from litestar.datastructures import MutableScopeHeaders
from litestar.types import ASGIApp, HTTPResponseStartEvent, Message, Receive, Scope, Send

from ...rules.formatted.diffs import of_diff
from ...rules.formatted.nodes import is_plain
from ...rules.refusal import Refusal, quote
from ...rules.text.notices import readable
from ...services.formatter import Formatter, Source
from .call import identify

Fields = dict[str, str]  # how each is read: "" for prose, "diff" or "file"

_formatter = Formatter()


def formatting(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if (
            b"formatted=" in scope["query_string"]
            and cast("dict[str, object]", scope).get("method") == "GET"
            and (asked := _asked(scope))
        ):
            send = _adding(asked, send)
        await app(scope, receive, send)

    return serve


def _asked(scope: Scope) -> Fields:
    if not identify(ASGIConnection(scope)).is_operator:
        raise Refusal("forbidden", "Only an operator can ask for formatted text.", "Leave out `formatted`.")
    listed = ",".join(parse_qs(scope["query_string"].decode("latin-1")).get("formatted", []))
    fields = {name: how for name, _, how in (each.partition(":") for each in listed.split(",")) if name}
    if {*fields.values()} - {"", "diff", "file"}:
        remedy = "List fields with commas, each as FIELD, FIELD:diff or FIELD:file."
        raise Refusal("invalid", f"`formatted` cannot be {quote(listed)}.", remedy)
    return fields


def _adding(fields: Fields, send: Send) -> Send:
    """Wrap `send`, so that it adds trees to a JSON answer. A refusal or a stream passes as it is."""
    held: HTTPResponseStartEvent | None = None

    async def send_with_trees(event: Message) -> None:
        nonlocal held
        if event["type"] == "http.response.start" and event["status"] == 200:
            if "application/json" in MutableScopeHeaders.from_message(event).getall("content-type", []):
                held = event
                return
        elif held and event["type"] == "http.response.body":
            if not event.get("more_body"):
                event["body"] = await asyncio.to_thread(_with_trees, event["body"], fields)
                MutableScopeHeaders.from_message(held)["content-length"] = str(len(event["body"]))
            await send(held)
            held = None
        await send(event)

    return send_with_trees


def _with_trees(answer: bytes, fields: Fields) -> bytes:
    """Give each object that has such fields their trees. One that there was no time for is null.

    With `text` among the fields, each of the hub's own messages also gets `notice`, its readable form.
    """
    document = msgspec.json.decode(answer)
    objects = list(_objects(document))
    messages = [each for each in objects if _is_message(each)]
    for each in messages if "text" in fields else ():
        if each.get("sender_kind") == "hub" and "text" in each["body"]:
            each["notice"] = msgspec.to_builtins(readable(each["subject"], each["body"]["text"]))
            objects += _objects(each["notice"])
    wanted: list[tuple[dict[str, object], str, Source]] = []
    for owner in (*objects, *(each["body"] for each in messages)):
        texts = {name: text for name, text in owner.items() if name in fields and isinstance(text, str)}
        trees: dict[str, object] = {}
        if texts or "formatted" in owner:  # an imported body may bring trees of its own
            owner["formatted"] = trees
        for name, text in texts.items():
            if fields[name] == "diff":
                trees[name] = [of_diff(text)]
            elif fields[name] == "file":
                wanted.append((trees, name, (text, str(owner.get("name", "")))))
            elif not is_plain(text):
                wanted.append((trees, name, (text, None)))
    made = _formatter.trees([source for _, _, source in wanted])
    for trees, name, source in wanted:
        trees[name] = msgspec.Raw(made[source]) if source in made else None
    return msgspec.json.encode(document)


def _is_message(value: dict[str, Any]) -> bool:
    return isinstance(value.get("body"), dict)


def _objects(value: object) -> Iterator[dict[str, Any]]:
    """Yield the objects that the hub made. A message's body is its sender's, and may hold anything."""
    if isinstance(value, dict):
        yield (found := cast("dict[str, Any]", value))
        value = [each for name, each in found.items() if name != "body"]
    if isinstance(value, list):
        for each in cast("list[object]", value):
            if isinstance(each, (dict, list)):
                yield from _objects(cast("object", each))
