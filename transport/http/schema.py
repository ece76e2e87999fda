"""The OpenAPI document: what Litestar derives from the routes, plus refusals, tokens and message bodies."""

from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Request, Router
from litestar.exceptions import NotFoundException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from ...rules.body import MAX_BODY_BYTES, MAX_REFS, TYPES
from .call import PUBLIC
from .errors import STATUSES

VERSION = version("runbus")

Schema = dict[str, Any]

_TEXT = {"type": "string", "minLength": 1}
_FRACTION = {"type": "number", "minimum": 0, "maximum": 1}
_NOT_TEXT: dict[str, Schema] = {
    "provenance": {"type": "string", "enum": ["computed", "fetched", "recalled", "testimony"]},
    "status": {"type": "string", "enum": ["draft", "ready", "blocked"]},
    "refs": {"type": "array", "items": _TEXT, "maxItems": MAX_REFS},
    "confidence": _FRACTION,
    "score": _FRACTION,
}
_CAUSE = {
    "type": "object",
    "required": ["code", "message"],
    "properties": dict.fromkeys(("code", "message", "field", "plain"), _TEXT),
}
_ERROR = {"type": "object", "required": ["error"], "properties": {"error": _CAUSE}}
_REFUSED = {
    "description": "A refusal: `code` is stable, and `message` names the cause and the next step.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}


class _Document(JsonRenderPlugin):
    def render(self, request: Request[Any, Any, Any], openapi_schema: dict[str, Any]) -> bytes:
        schemas = openapi_schema["components"]["schemas"]
        schemas["Error"] = _ERROR
        _describe_draft(schemas)
        for path in openapi_schema["paths"].values():
            for operation in path.values():
                _complete(operation, schemas)
        return msgspec.json.encode(openapi_schema)


def _describe_draft(schemas: dict[str, Schema]) -> None:
    bodies = {f"{kind.title()}Body": fields for kind, fields in TYPES.items()}
    for name, (required, optional) in bodies.items():
        schemas[name] = {
            "type": "object",
            "required": [*required],
            "properties": {field: _NOT_TEXT.get(field, _TEXT) for field in (*required, *optional)},
            "additionalProperties": False,
        }
    schemas["Draft"]["properties"]["body"] = {
        "description": f"The body named for `type`: at most {MAX_BODY_BYTES:,} bytes as compact JSON.",
        "anyOf": [{"$ref": f"#/components/schemas/{name}"} for name in bodies],
    }


def _complete(operation: Schema, schemas: dict[str, Schema]) -> None:
    if created := operation["responses"].get("201"):
        created["description"] = "Created."  # Litestar's wording promises a URL
    operation["responses"] |= {str(status): _REFUSED for status in (*STATUSES, 409)}
    for parameter in operation.get("parameters", ()):
        _never_null(parameter["schema"])
    for content in operation.get("requestBody", {}).get("content", {}).values():
        name = content["schema"].get("$ref", "").rpartition("/")[2]
        # Unknown fields are refused, except that a draft's claims of sender or authority are ignored.
        if name in schemas and name != "Draft":
            schemas[name]["additionalProperties"] = False


def _never_null(parameter: Schema) -> None:
    """Take null out of a parameter's schema. A query or header cannot write it, and is left out instead."""
    parameter.update(parameter.pop("oneOf", [{}])[0])
    if "enum" in parameter:
        parameter.update(type="string", enum=[each for each in parameter["enum"] if each is not None])
    if parameter.get("type") == "integer":
        parameter.setdefault("minimum", 0)  # Litestar loses this bound on an optional one


async def _only_the_document(request: Request[Any, Any, Any]) -> None:
    """Refuse any other path under /schema, which Litestar would answer with a page of its own."""
    if request.scope["path"] != "/schema/openapi.json":
        raise NotFoundException


def openapi() -> OpenAPIConfig:
    return OpenAPIConfig(
        title="runbus",
        version=VERSION,
        description=(
            "A message bus for AI coding agents across machines. An operator may add `formatted=FIELD,FIELD` "
            "to any GET: each object with such a text then has its tree in `formatted` (docs/formatting.md)."
        ),
        openapi_router=Router(
            "/schema",
            route_handlers=[],
            opt={"access": PUBLIC},
            include_in_schema=False,
            before_request=_only_the_document,
        ),
        render_plugins=[_Document()],
        components=Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, method, path: handler.handler_name,
    )
