"""The OpenAPI document: what Litestar derives from the routes, plus refusals, tokens and message bodies."""

from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Request, Router
from litestar.exceptions import NotFoundException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from ...rules.body import MAX_BODY_BYTES, TYPES
from .call import PUBLIC
from .errors import STATUSES

VERSION = version("runbus")

_TEXTS = {"type": "object", "required": ["code", "message"], "additionalProperties": {"type": "string"}}
_ERROR = {"type": "object", "required": ["error"], "properties": {"error": _TEXTS}}
_REFUSED = {
    "description": "A refusal: `code` is stable, and `message` names the cause and the next step.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}


class _Document(JsonRenderPlugin):
    def render(self, request: Request[Any, Any, Any], openapi_schema: dict[str, Any]) -> bytes:
        schemas = openapi_schema["components"]["schemas"]
        schemas["Error"] = _ERROR
        schemas["Draft"]["properties"]["body"]["description"] = _describe_bodies()
        for path in openapi_schema["paths"].values():
            for operation in path.values():
                operation["responses"] |= {str(status): _REFUSED for status in (*STATUSES, 409)}
        return msgspec.json.encode(openapi_schema)


def _describe_bodies() -> str:
    lines = [
        f"- `{kind}`: {', '.join([*fields.required, *(f'{name} (optional)' for name in fields.optional)])}"
        for kind, fields in TYPES.items()
    ]
    return "\n".join([f"At most {MAX_BODY_BYTES:,} bytes as compact JSON. The fields by type:", *lines])


async def _only_the_document(request: Request[Any, Any, Any]) -> None:
    """Litestar would answer any other path here with a page of its own."""
    if request.scope["path"] != "/schema/openapi.json":
        raise NotFoundException


def openapi() -> OpenAPIConfig:
    return OpenAPIConfig(
        title="runbus",
        version=VERSION,
        description="A message bus for AI coding agents across machines.",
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
