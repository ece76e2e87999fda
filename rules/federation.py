"""Peers, remote addresses, and mail between hubs."""

import re
from hashlib import sha256
from typing import Literal, Optional
from urllib.parse import urlsplit

from .body import Body, MessageType
from .frozen import frozen
from .mail import Message
from .refusal import Refusal, quote

_USER = r"[A-Za-z0-9_~][A-Za-z0-9_.~+-]{0,99}"
_AUTHORITY = r"(?:[a-z0-9][a-z0-9.-]{0,252}|\[[0-9a-f:.]{2,45}\])(?::[0-9]{1,5})?"
_URI = r"(?:[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})+"
_DEFAULT_PORTS = {"http": 80, "https": 443}


@frozen
class Terms:
    """The `[federation]` settings. A peer may fill `share` of each limit, at `rate` requests a second."""

    retry_seconds: int = 600
    share: float = 0.25
    rate: int = 1000
    ca_file: Optional[str] = None


@frozen
class Peer:
    """A trusted hub.

    Its agents are `name@authority`, `received` counts its mail, `detail` is its last error.
    """

    origin: str
    authority: str
    added: str
    queued: int
    received: int
    detail: Optional[str]
    confirmation: str = ""  # for removing it, and failing what is queued now


@frozen
class Federation:
    enabled: bool
    allow_http: bool
    public_url: str
    peers: list[Peer]
    confirmation: str = ""  # for turning it off, and failing what is queued now
    warning: Optional[str] = None  # set if no other machine can reach `public_url`


@frozen
class Switch:
    enabled: bool
    allow_http: bool = False


@frozen
class NewPeer:
    url: str


@frozen
class NewPublicUrl:
    """A change of the hub's URL. With a peer, that renames every agent, so it takes `confirm`."""

    url: str
    confirm: bool = False


@frozen
class Outgoing:
    """One copy for one remote recipient. `hub` is our public URL; `in_reply_to` and `re` are URIs.

    At `deadline`, in Unix time, its retries or its sender's grant end.
    """

    delivery: int
    hub: str
    origin: str
    recipient: str
    uid: str
    message: Message
    in_reply_to: Optional[str]
    re: Optional[str]
    deadline: float


@frozen
class PeerAttempt:
    """The result of one try at a delivery.

    `unreachable` certainly did not arrive, and `uncertain` may have; both are tried again. `pause` is the
    wait that the peer asked for.
    """

    result: Literal["delivered", "refused", "unreachable", "uncertain"]
    detail: Optional[str] = None
    pause: float = 0

    @property
    def is_final(self) -> bool:
        return self.result in ("delivered", "refused")


@frozen
class Incoming:
    """A verified activity, for one local recipient. `sender` is an address on the peer `origin`.

    `uri` is the peer's id for the message. `in_reply_to` and `re` are URIs, which the hub maps to its own
    ids where the sender may know them; `body` has no `re` or `id` of its own. `copied` means named in `cc`.
    """

    origin: str
    activity: str
    sender: str
    recipient: str
    type: MessageType
    body: Body
    subject: Optional[str] = None
    uri: Optional[str] = None
    in_reply_to: Optional[str] = None
    re: Optional[str] = None
    copied: bool = False


def origin_of(url: str) -> str:
    """Return a URL's `scheme://host[:port]` in one spelling, or refuse it."""
    try:
        parts = urlsplit(url.strip())
        host = parts.hostname or ""
        port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
        authority = (f"[{host}]" if ":" in host else host) + port
        if parts.username is None and re.fullmatch(_AUTHORITY, authority) and "\\" not in parts.netloc:
            return f"{parts.scheme}://{authority}"
    except (ValueError, KeyError):
        pass
    raise Refusal("invalid", f"{quote(url)} is not a hub's URL.", "Write https://HOST[:PORT].")


def is_uri(text: str) -> bool:
    return bool(re.fullmatch(_URI, text)) and len(text) <= 2000


def is_on(origin: str, url: str) -> bool:
    try:
        return is_uri(url) and origin_of(url) == origin
    except Refusal:
        return False


def authority_of(origin: str) -> str:
    return origin.partition("://")[2]


def split_address(address: str) -> tuple[str, str]:
    user, _, authority = address.removeprefix("@").partition("@")
    if not (re.fullmatch(_USER, user) and re.fullmatch(_AUTHORITY, authority.lower())):
        raise Refusal("unknown-recipient", f"{quote(address)} is not an address.", "Write name@host[:port].")
    return user, authority.lower()


def alias_of(address: str) -> str:
    """Return the name that stands for a remote sender in envelopes and ids, which allow no `@`."""
    plain = re.sub("[^a-z0-9_]+", ".", address.lower()).strip("._")[:48].rstrip(".")
    return f"{plain}.{sha256(address.encode()).hexdigest()[:12]}"
