"""Signing in to the web console."""

from dataclasses import field
from typing import Optional

from .frozen import frozen
from .refusal import Refusal, quote
from .roster import Scope

CODE_SECONDS = 600
_LONGEST_DEVICE = 40


@frozen
class NewSignIn:
    """The session to offer. No scope means all of the caller's. With `device`, the browser remembers it."""

    scopes: list[Scope] = field(default_factory=list[Scope])
    device: Optional[str] = None


@frozen
class SignIn:
    """A sign-in for the console at `url`. `code` works once, within `seconds`."""

    url: str
    code: str = field(repr=False)
    seconds: int
    scopes: list[Scope] = field(default_factory=list[Scope])


@frozen
class Redeem:
    code: str = field(repr=False)


def check_device(name: str) -> None:
    if not (0 < len(name) <= _LONGEST_DEVICE and name.isprintable() and name == name.strip()):
        remedy = f"Use 1 to {_LONGEST_DEVICE} visible characters, such as `phone`."
        raise Refusal("invalid", f"{quote(name)} cannot be a device's name.", remedy)
