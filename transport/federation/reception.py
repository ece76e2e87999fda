"""Taking a request from one peer: who signed it, and what it says."""

import time

from loguru import logger

from ...rules.activity import actor_uri
from ...rules.federation import Incoming
from ...rules.refusal import Refusal
from ...rules.shapes import parse
from . import agent_inbox
from .discovery import Discovery, Signer
from .origin import as_document
from .reading import read
from .signatures import Post, bad_signature, verify


class _Allowance:
    """`rate` a second, of which `most` can be saved up."""

    def __init__(self, rate: float, most: float) -> None:
        self._rate, self._most, self._left, self._since = rate, most, most, time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._left, self._since = min(self._most, self._left + (now - self._since) * self._rate), now
        if allowed := self._left >= 1:
            self._left -= 1
        return allowed


class Reception:
    """Anyone can name a peer's key. So only a proved request counts against the peer's rate, and the
    look-ups that an unproved one can cause have an allowance of their own.
    """

    def __init__(self, origin: str, discovery: Discovery, rate: int) -> None:
        self._origin, self._discovery = origin, discovery
        self._requests = _Allowance(rate, rate)
        self._look_ups = _Allowance(20, 200)

    async def take(self, post: Post, key_id: str, recipient: str) -> Incoming:
        signer = await self._prove(post, key_id)
        if not self._requests.take():
            raise _too_fast()
        activity = as_document(parse(post.body))
        if (await self._discovery.software()).name == agent_inbox.NAME:
            activity = agent_inbox.inward(activity, self._origin)
        return read(activity, self._origin, signer, recipient, actor_uri(post.origin, recipient))

    async def _prove(self, post: Post, key_id: str) -> Signer:
        known = key_id in self._discovery.signer
        signer = await self._signer(key_id)
        try:
            verify(post, key_id, signer.key)
        except Refusal:
            if not known:
                raise
            self._discovery.signer.doubt(key_id)  # the peer may have a new key
            signer = await self._signer(key_id)
            verify(post, key_id, signer.key)
        return signer

    async def _signer(self, key_id: str) -> Signer:
        if key_id not in self._discovery.signer and not self._look_ups.take():
            raise _too_fast()
        try:
            return await self._discovery.signer(key_id)
        except Refusal as refusal:
            # The caller is unproved and chose the URL, so it learns nothing of what the peer answered.
            logger.warning("A key at {} could not be fetched: {!r}", self._origin, refusal.message)
            if refusal.code in ("peer-refused", "unknown-recipient"):
                raise bad_signature("Its key is not one that its hub vouches for.") from None
            raise Refusal(refusal.code, "The key could not be fetched.", "Try again later.") from None


def _too_fast() -> Refusal:
    return Refusal("rate-limited", "Your hub sends faster than this one allows.", "Try again shortly.")
