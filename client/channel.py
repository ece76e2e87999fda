"""The interface that carries a client's calls: over HTTP, or through a launched agent's spool."""

from typing import Any, Optional, Protocol

from ..rules.refusal import Refusal


class Unreachable(Refusal):
    """The controller gave no answer."""


class NotSent(Unreachable):
    """The request is known never to have left."""


class Channel(Protocol):
    def call(
        self, method: str, path: str, body: object = None, *, key: Optional[str] = None, wait: float = 0
    ) -> Any:
        """Return the parsed answer, or raise its `Refusal`. The hub may hold the call for `wait` seconds."""
        ...


def unwrap(status: int, document: Any) -> Any:
    """Return a response's document, or raise the refusal that an error status carries."""
    if status < 400:
        return document
    raise Refusal(document["error"]["code"], document["error"]["message"])
