"""One peer's connection, caches, sender and receiver, and the checks of `runbus peer check`."""

import ssl
from collections.abc import Callable
from contextlib import suppress

from ...rules.activity import actor_uri
from ...rules.federation import authority_of, origin_of
from ...rules.link.checks import Check
from ...rules.refusal import Refusal
from ...rules.roster import OWNER
from ...rules.text.wrapper import one_line
from . import documents
from .discovery import Discovery, nodeinfo_url
from .inbound import Receiver
from .origin import Origin, PeerResponse
from .outbound import Sender, error_code
from .signatures import WINDOW, seconds_ahead
from .signing_key import SigningKey


class PeerLink:
    def __init__(
        self, url: str, key: SigningKey, tls: ssl.SSLContext, rate: int, permit: Callable[[], object]
    ) -> None:
        self._origin = Origin(url, tls, permit)
        self._discovery = Discovery(self._origin)
        self.sender = Sender(self._origin, self._discovery, key)
        self.receiver = Receiver(url, self._discovery, rate)

    async def close(self) -> None:
        await self._origin.close()

    async def check(self, hub: str) -> list[Check]:
        """Check the peer's connection, clock, address, software and trust. Nothing is delivered."""
        checks: list[Check] = []
        self._discovery.forget_software()
        try:
            answer = await self._origin.get(f"{self._origin.url}/.well-known/nodeinfo")
            checks.append(Check("connection", "ok", f"{self._origin.url} answers."))
            if abs(ahead := seconds_ahead(answer.headers.get("date", ""))) > WINDOW:
                detail = f"Its clock is {ahead:+,.0f} s from ours, and signatures allow {WINDOW}."
                checks.append(Check("clock", "failed", detail, "Set both clocks."))
            if wrong := self._wrong_address(answer):
                return [*checks, wrong]
            software = await self._discovery.software()
            if software.name:
                detail = f"It calls itself {one_line(f'{software.name} {software.version}')}."
                checks.append(Check("software", "ok", detail))
            else:
                fix = "If it is a runbus or agent-inbox hub, its federation is off."
                checks.append(Check("software", "warning", "It has no NodeInfo.", fix))
            if software.name == "runbus":
                checks.append(await self._check_trust(hub))
        except Refusal as refusal:
            fix = "Check the URL, and that the peer runs. For a private CA, set ca_file under [federation]."
            checks.append(Check("connection", "failed", refusal.message, fix))
        return checks

    def _wrong_address(self, index: PeerResponse) -> Check | None:
        """Return a failed check if the peer federates under another address than the one that was added."""
        added = self._origin.url
        if error_code(index) == "foreign-host":
            fix = "Add it by the URL that `runbus federation show` prints there."
            return Check("address", "failed", f"It does not answer to {authority_of(added)}.", fix)
        with suppress(Refusal):
            if (own := origin_of(nodeinfo_url(index.document))) != added:
                fix = f"If you trust it, run `runbus peer remove {added}` and `runbus peer add {own}`."
                return Check("address", "failed", f"It gives its address as {own}, not {added}.", fix)
        return None

    async def _check_trust(self, hub: str) -> Check:
        """Post an unsupported activity. A runbus inbox says so only after it has verified our key."""
        actor = await self._discovery.actor(f"{OWNER}@{authority_of(self._origin.url)}")
        probe = {"type": "View", "actor": actor_uri(hub, OWNER), "object": actor.id}
        answer = await self.sender.post(actor.inbox, probe, documents.key_id(hub, OWNER))
        if error_code(answer) == "unsupported":
            return Check("trust", "ok", "It has this hub as a peer, and verifies its signature.")
        fix = f"Its operator must run `runbus peer add {hub}`, and it must be able to reach that URL."
        return Check("trust", "failed", self.sender.describe(answer), fix)
