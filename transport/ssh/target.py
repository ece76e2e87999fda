"""Parses the `[USER@]HOST[:PORT]` that names a node or a jump host."""

import ipaddress
import re
from dataclasses import dataclass

from ...rules.refusal import Refusal, quote

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]*)\]|(?P<name>[^:]*))(?::(?P<port>[^:]*))?")
# Both can end up in a ProxyCommand, so neither may hold shell syntax.
_HOST = re.compile(r"\w[\w.+/=-]*")
_USER = re.compile(r"\w[\w.+/=@%:-]*")


@dataclass(frozen=True)
class Target:
    """An SSH destination. A missing user or port comes from the SSH configuration."""

    host: str
    user: str | None = None
    port: int | None = None

    @property
    def name(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def _is_ipv6(text: str) -> bool:
    try:
        scope = ipaddress.IPv6Address(text).scope_id
    except ValueError:
        return False
    return scope is None or bool(_HOST.fullmatch(scope))


def parse_target(text: str) -> Target:
    def refuse(problem: str) -> Refusal:
        return Refusal(
            "invalid",
            f"{quote(text)} is no SSH target: {problem}.",
            "Write [USER@]HOST[:PORT], with an IPv6 address in brackets, as in [::1]:22. "
            "Other options belong in your SSH configuration.",
        )

    user, at, address = text.removeprefix("ssh://").rpartition("@")
    if user.startswith("-") or address.startswith("-"):
        raise refuse("a name cannot begin with a dash")
    if at and not _USER.fullmatch(user):
        raise refuse(f"{quote(user)} is no user name")
    if _is_ipv6(address):
        return Target(address, user or None)
    parts = _ADDRESS.fullmatch(address)
    if not parts or not (_is_ipv6(parts["ipv6"] or "") or _HOST.fullmatch(parts["name"] or "")):
        raise refuse(f"{quote(address)} names no host")
    port = parts["port"]
    if port is not None and not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise refuse(f"the port {quote(port)} is not a number from 1 to 65535")
    return Target(parts["ipv6"] or parts["name"], user or None, int(port) if port else None)
