"""The one error type. Each surface renders it in one place."""


class Refusal(Exception):
    """A refused request: a stable `code` for programs, and a `message` with the cause and the next step."""

    def __init__(self, code: str, cause: str, remedy: str = "") -> None:
        self.code = code
        self.message = f"{cause} {remedy}" if remedy else cause
        super().__init__(self.message)

    def document(self) -> dict[str, dict[str, str]]:
        return {"error": {"code": self.code, "message": self.message}}


def quote(value: object) -> str:
    """Shorten and escape someone else's value, for use inside a message."""
    text = repr(value)
    return text if len(text) <= 100 else text[:100] + "..."


def quote_path(path: str) -> str:
    """Quote a path. A long one loses its middle, since its end names the file."""
    text = repr(path)
    return text if len(text) <= 200 else f"{text[:50]}...{text[-150:]}"
