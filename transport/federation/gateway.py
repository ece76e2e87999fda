"""The hub's entry point to federation. It imports federation's libraries only when they are first needed."""

import ssl
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...actors.signals import Memo
from ...rules.federation import Outgoing, PeerAttempt, is_uri, origin_of
from ...rules.link.checks import Check
from ...rules.refusal import Refusal
from ...services.controller import Controller
from ...store.db import hub, topics
from ...store.federation import peers

if TYPE_CHECKING:
    from .link import PeerLink
    from .signing_key import SigningKey


class Gateway:
    def __init__(self, controller: Controller, state: Path) -> None:
        self._controller, self._state = controller, state
        self._links: dict[str, PeerLink] = {}
        db, signals = controller.db, controller.signals
        self._permit = Memo(partial(peers.permitted, db), signals, topics.FEDERATION)
        self._switch = Memo[None, bool](lambda _: hub.facts(db)["federation"], signals, topics.FEDERATION)

    @property
    def is_on(self) -> bool:
        return self._switch(None)

    @cached_property
    def key(self) -> "SigningKey":
        from .signing_key import SigningKey

        # A restored hub has a new instance id, so it takes a new key even in the old folder.
        return SigningKey(self._state / f"signing-key-{hub.facts(self._controller.db)['instance']}.pem")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if extra := self._controller.terms.ca_file:
            try:
                context.load_verify_locations(extra)
            except OSError as error:
                cause = f"The ca_file {extra} cannot be used: {error}."
                raise Refusal("bad-settings", cause, "Name a PEM file under [federation].") from None
        return context

    def prepare(self) -> "tuple[SigningKey, ssl.SSLContext]":
        """Load or create the signing key, and load the CA file. Refuse if either cannot be used."""
        return self.key, self._tls

    async def start_peers(self) -> None:
        for origin in peers.with_work(self._controller.db):
            await self._controller.start_peer(origin, self)

    async def close(self) -> None:
        for link in self._links.values():
            await link.close()

    async def deliver(self, outgoing: Outgoing) -> PeerAttempt:
        try:
            link = self._link(outgoing.origin)
        except Refusal as refusal:  # the operator may still fix the key or the CA
            return PeerAttempt("unreachable", refusal.message)
        return await link.sender.deliver(outgoing)

    async def receive(
        self, recipient: str, target: str, headers: dict[str, str], body: bytes, source: str
    ) -> None:
        """Verify a POST to an inbox from the network `source`, and return once its mail is on disk."""
        from .signatures import Post, bad_signature, claimed_key

        post = Post(self._controller.public_url(None), target, headers, body)
        if not is_uri(key_id := claimed_key(post)):
            raise bad_signature("The key's id is not a URL.")
        try:
            self._permit(origin := origin_of(key_id))
        except Refusal:  # its message could reveal who the peers are
            remedy = "Its operator can add yours with `runbus peer add URL`."
            raise Refusal("not-a-peer", "The key's host is not a peer of this hub.", remedy) from None
        incoming = await self._link(origin).receiver.receive(post, key_id, recipient, source)
        await self._controller.receive(incoming)

    async def check(self, peer: str) -> list[Check]:
        self._permit(origin := peers.find(self._controller.db, peer))
        return await self._link(origin).check(self._controller.public_url(None))

    def _link(self, origin: str) -> "PeerLink":
        if origin not in self._links:
            from .link import PeerLink

            rate, permit = self._controller.terms.rate, partial(self._permit, origin)
            self._links[origin] = PeerLink(origin, *self.prepare(), rate, permit)
        return self._links[origin]
