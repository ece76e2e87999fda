"""Taking a request from one peer: who signed it, and what it says."""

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
    """Anyone can name a peer's key. So only a proved request counts against the peer's rate, and each
    source has an allowance of its own for the look-ups that an unproved one can cause. Addresses are cheap,
    so all sources together have one too.
    """

    def __init__(self, origin: str, discovery: Discovery, rate: int) -> None:
        self._origin, self._discovery = origin, discovery
        self._requests = _Allowance(rate, rate)
        self._look_ups = lru_cache(4096)(_look_ups_of)
        self._all_look_ups, self._common_look_ups = _Allowance(20, 200), _Allowance(5, 50)

    async def take(self, post: Post, key_id: str, recipient: str, source: str) -> Incoming:
        if not (
            key_id in self._discovery.signer
            or (self._look_ups(source).take() and self._all_look_ups.take())
            or await self._is_vouched_for(post, key_id)
        ):
            raise _too_fast()
        signer = await self._prove(post, key_id)
        if not self._requests.take():
            raise _too_fast()
        activity = as_document(parse(post.body))
        if (await self._discovery.software()).name == agent_inbox.NAME:
            activity = agent_inbox.inward(activity, self._origin)
        return read(activity, self._origin, signer, recipient, actor_uri(post.origin, recipient))

    async def _is_vouched_for(self, post: Post, key_id: str) -> bool:
        """A peer may share its source with a forger. A key that it is known to hold tells them apart."""
        with suppress(Refusal):
            if earlier := self._discovery.signer.last(key_id):
                verify(post, earlier.key)
                return True
        # A runbus hub has one key for all. Whoever causes this look-up does it for everyone.
        common = documents.key_id(self._origin, OWNER)
        if common in self._discovery.signer or self._common_look_ups.take():
            with suppress(Refusal):
                if (await self._discovery.software()).name == "runbus":
                    return bool(await self._prove(post, common))
        return False

    async def _prove(self, post: Post, key_id: str) -> Signer:
        signers = self._discovery.signer
        known = key_id in signers
        signer = await self._fetched(signers(key_id))
        try:
            verify(post, signer.key)
        except Refusal:
            if not known:
                raise
            signer = await self._fetched(signers.doubt(key_id))  # the peer may have a new key
            verify(post, signer.key)
        return signer

    async def _fetched(self, signer: Awaitable[Signer]) -> Signer:
        try:
            return await signer
        except Refusal as refusal:
            # The caller is unproved and chose the URL, so it learns nothing of what the peer answered.
            logger.warning("A key at {} could not be fetched: {!r}", self._origin, refusal.message)
            if refusal.code in ("peer-refused", "unknown-recipient"):
                raise bad_signature("Its key is not one that its hub vouches for.") from None
            raise Refusal(refusal.code, "The key could not be fetched.", "Try again later.") from None


def _look_ups_of(source: str) -> _Allowance:
    return _Allowance(5, 50)


def _too_fast() -> Refusal:
    return Refusal("rate-limited", "Your hub sends faster than this one allows.", "Try again shortly.")
