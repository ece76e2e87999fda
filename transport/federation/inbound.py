"""Receives a POST from one peer: rate limits, signature verification, and parsing."""

import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import lru_cache

from loguru import logger

from ...rules.activity import actor_uri
from ...rules.federation import Incoming
from ...rules.refusal import Refusal
from ...rules.roster import OWNER
from ...rules.shapes import parse
from . import agent_inbox, documents
from .discovery import Discovery, Signer
from .origin import as_document
from .reading import read
from .signatures import Post, bad_signature, verify


class _TokenBucket:
    """A rate limit of `rate` a second, with bursts of up to `burst`."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst, self._left, self._since = rate, burst, burst, time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._left, self._since = min(self._burst, self._left + (now - self._since) * self._rate), now
        if allowed := self._left >= 1:
            self._left -= 1
        return allowed


class Receiver:
    """Verifies and rate-limits one peer's POSTs.

    Anyone can name a peer's key, so only verified requests count against the peer's rate. The key look-ups
    that unverified ones cause are limited for each source and, since addresses are cheap, for all together.
    """

    def __init__(self, origin: str, discovery: Discovery, rate: int) -> None:
        self._origin, self._discovery = origin, discovery
        self._requests = _TokenBucket(rate, rate)
        self._look_ups = lru_cache(4096)(_look_ups_of)
        self._all_look_ups, self._common_look_ups = _TokenBucket(20, 200), _TokenBucket(5, 50)

    async def receive(self, post: Post, key_id: str, recipient: str, source: str) -> Incoming:
        if not (
            key_id in self._discovery.signer
            or (self._look_ups(source).take() and self._all_look_ups.take())
            or await self._has_known_signature(post, key_id)
        ):
            raise _rate_limited()
        signer = await self._verify(post, key_id)
        if not self._requests.take():
            raise _rate_limited()
        activity = as_document(parse(post.body))
        if (await self._discovery.software()).name == agent_inbox.NAME:
            activity = agent_inbox.inward(activity, self._origin)
        return read(activity, self._origin, signer, recipient, actor_uri(post.origin, recipient))

    async def _has_known_signature(self, post: Post, key_id: str) -> bool:
        """Whether a key known to be the peer's signed this. A forger may have used up its source's limit."""
        with suppress(Refusal):
            if earlier := self._discovery.signer.last(key_id):
                verify(post, earlier.key)
                return True
        # A runbus hub has one key for all. Whoever causes this look-up does it for everyone.
        common = documents.key_id(self._origin, OWNER)
        if common in self._discovery.signer or self._common_look_ups.take():
            with suppress(Refusal):
                if (await self._discovery.software()).name == "runbus":
                    return bool(await self._verify(post, common))
        return False

    async def _verify(self, post: Post, key_id: str) -> Signer:
        signers = self._discovery.signer
        known = key_id in signers
        signer = await self._await_signer(signers(key_id))
        try:
            verify(post, signer.key)
        except Refusal:
            if not known:
                raise
            signer = await self._await_signer(signers.refresh(key_id))  # the peer may have a new key
            verify(post, signer.key)
        return signer

    async def _await_signer(self, signer: Awaitable[Signer]) -> Signer:
        try:
            return await signer
        except Refusal as refusal:
            # The caller is unverified and chose the URL, so it learns nothing of what the peer answered.
            logger.warning("A key at {} could not be fetched: {!r}", self._origin, refusal.message)
            if refusal.code in ("peer-refused", "unknown-recipient"):
                raise bad_signature("Its key is not one that its hub vouches for.") from None
            raise Refusal(refusal.code, "The key could not be fetched.", "Try again later.") from None


def _look_ups_of(source: str) -> _TokenBucket:
    return _TokenBucket(5, 50)


def _rate_limited() -> Refusal:
    return Refusal("rate-limited", "Your hub sends faster than this one allows.", "Try again shortly.")
