"""The ASGI application."""

from importlib import import_module
from pkgutil import walk_packages
from typing import Any

from litestar import Litestar
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler

from ...rules.draft import MAX_REQUEST_BYTES
from . import routes
from .call import Call, guard
from .errors import respond
from .formatting import formatting
from .request_keys import provide_once
from .routes.operations import declared
from .schema import openapi


def make_app() -> Litestar:
    """Build the application from the declared operations, and from every handler in `routes`."""
    modules = [import_module(each.name) for each in walk_packages(routes.__path__, f"{routes.__name__}.")]
    written: list[Any] = [
        it for each in modules for it in vars(each).values() if isinstance(it, BaseRouteHandler)
    ]
    return Litestar(
        [*written, *declared()],
        guards=[guard],
        middleware=[formatting],
        dependencies={"once": Provide(provide_once)},
        request_class=Call,
        request_max_body_size=MAX_REQUEST_BYTES,
        exception_handlers={Exception: respond},
        openapi_config=openapi(),
        logging_config=None,
    )
