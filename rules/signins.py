"""Signing in to the web console."""

from dataclasses import dataclass, field

CODE_SECONDS = 600


@dataclass(frozen=True)
class SignIn:
    """A sign-in for the console at `url`. `code` works once, within `seconds`."""

    url: str
    code: str = field(repr=False)
    seconds: int


@dataclass(frozen=True)
class Redeem:
    code: str = field(repr=False)
