"""The ASGI application."""

from litestar import Litestar
from litestar.di import Provide

from ...rules.draft import MAX_REQUEST_BYTES
from .call import Call, guard
from .errors import respond
from .request_keys import provide_once
from .routes import (
    activities,
    agents,
    boards,
    console,
    events,
    federation,
    hub,
    joins,
    mail,
    mcp,
    metrics,
    nodes,
    peers,
    prompt,
    rejections,
    retention,
    runs,
    signins,
    terminal,
)
from .schema import openapi


def make_app() -> Litestar:
    return Litestar(
        [
            route
            for module in (
                hub,
                nodes,
                runs,
                agents,
                rejections,
                terminal,
                joins,
                mail,
                metrics,
                events,
                activities,
                retention,
                boards,
                mcp,
                prompt,
                console,
                signins,
                peers,
                federation,
            )
            for route in module.ROUTES
        ],
        guards=[guard],
        dependencies={"once": Provide(provide_once)},
        request_class=Call,
        request_max_body_size=MAX_REQUEST_BYTES,
        exception_handlers={Exception: respond},
        openapi_config=openapi(),
        logging_config=None,
    )
