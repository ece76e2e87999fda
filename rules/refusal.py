"""The one error type. Each surface renders it in one place."""

from collections.abc import Generator
from contextlib import contextmanager


class Refusal(Exception):
    """A refused request: a stable `code` for programs, and a `message` with the cause and the next step.

    Two more serve forms: the request's `field` that is at fault, and a `plain` message that names no flag.
    """

    def __init__(self, code: str, cause: str, remedy: str = "", *, field: str = "", plain: str = "") -> None:
        self.code, self.field, self.plain = code, field, plain
        self.message = f"{cause} {remedy}" if remedy else cause
        super().__init__(self.message)

    def document(self) -> dict[str, dict[str, str]]:
        for_forms = {name: it for name, it in (("field", self.field), ("plain", self.plain)) if it}
        return {"error": {"code": self.code, "message": self.message, **for_forms}}


@contextmanager
def in_field(field: str, *codes: str) -> Generator[None, None, None]:
    """Name the request's field in any refusal that the block raises, or only in those with these codes."""
    try:
        yield
    except Refusal as refusal:
        if not codes or refusal.code in codes:
            refusal.field = field
        raise


def quote(value: object) -> str:
    """Shorten and escape someone else's value, for use inside a message."""
    try:
        text = repr(value)
    except (ValueError, RecursionError):  # a number of thousands of digits, or as many levels
        return "a value too large to show"
    return text if len(text) <= 100 else text[:100] + "..."


def quote_path(path: str) -> str:
    """Quote a path. A long one loses its middle, since its end names the file."""
    text = repr(path)
    return text if len(text) <= 200 else f"{text[:50]}...{text[-150:]}"
