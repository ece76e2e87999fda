"""Delivers mail to one peer, for the peer actor."""

from contextlib import suppress

import msgspec

from ...rules.federation import Outgoing, PeerAttempt, authority_of
from ...rules.refusal import Refusal
from ...rules.text.wrapper import one_line
from . import agent_inbox, documents
from .discovery import Discovery
from .origin import ACTIVITY_TYPE, Document, Origin, PeerResponse, as_document
from .signatures import Post, Scheme, seconds_ahead, sign
from .signing_key import SigningKey

# A runbus hub that answers 503 with one of these cannot tell whether its commit landed.
_IN_DOUBT = ("storage", "unavailable")


class Sender:
    def __init__(self, origin: Origin, discovery: Discovery, key: SigningKey) -> None:
        self._origin, self._discovery, self._key = origin, discovery, key
        self._accepted_scheme: Scheme | None = None

    async def deliver(self, outgoing: Outgoing) -> PeerAttempt:
        try:
            actor = await self._discovery.actor(outgoing.recipient)
            activity = documents.create(outgoing, await self._audience(outgoing))
            if (await self._discovery.software()).name == agent_inbox.NAME:
                activity = agent_inbox.outward(activity, outgoing)
            answer = await self.post(
                actor.inbox, activity, documents.key_id(outgoing.hub, outgoing.message.agent)
            )
        except Refusal as refusal:
            if refusal.code == "outcome-unknown":
                return PeerAttempt("uncertain", refusal.message)
            return PeerAttempt(
                "unreachable" if refusal.code == "peer-unreachable" else "refused", refusal.message
            )
        if 200 <= answer.status < 300:
            return PeerAttempt("delivered")
        if not answer.is_temporary:
            # The cached look-ups may be out of date, and the next message should not fail for that.
            self._discovery.forget_actor(outgoing.recipient)
            self._discovery.forget_software()
            return PeerAttempt("refused", self.describe(answer))
        declined = answer.status in (408, 429, 503) and error_code(answer) not in _IN_DOUBT
        return PeerAttempt(
            "unreachable" if declined else "uncertain", self.describe(answer), _retry_after(answer)
        )

    async def post(self, inbox: str, activity: Document, key_id: str) -> PeerResponse:
        """Sign and post an activity. Few peers say which scheme they verify, so after a 401 try the other."""
        body, first = (
            msgspec.json.encode(activity),
            self._accepted_scheme or (await self._discovery.software()).scheme,
        )
        answer = await self._post(inbox, body, key_id, first)
        if answer.status == 401:
            return await self._post(inbox, body, key_id, "draft-cavage" if first == "rfc9421" else "rfc9421")
        return answer

    def describe(self, answer: PeerResponse) -> str:
        """Describe a response for a receipt. The peer's own message is shortened and marked as unverified."""
        error = answer.document.get("error")
        words = as_document(error).get("message") or answer.document.get("detail") or error
        said = f" Its words, unverified: {one_line(words[:200])[:300]}" if isinstance(words, str) else ""
        return f"{self._origin.url} answered {answer.status}.{said}"

    async def _post(self, inbox: str, body: bytes, key_id: str, scheme: Scheme) -> PeerResponse:
        post = Post(self._origin.url, inbox, {"content-type": ACTIVITY_TYPE}, body)
        sign(post, scheme, key_id, self._key.private)
        answer = await self._origin.request("POST", inbox, post.headers, body)
        if answer.status < 300:
            self._accepted_scheme = scheme
        return answer

    async def _audience(self, outgoing: Outgoing) -> dict[str, str]:
        """Return the actor URIs of this peer's recipients. An unknown one fails in its own delivery."""
        actors: dict[str, str] = {}
        for name in (*outgoing.message.to, *outgoing.message.cc):
            if name.partition("@")[2] == authority_of(self._origin.url):
                try:
                    actors[name] = (await self._discovery.actor(name)).id
                except Refusal as refusal:
                    if refusal.code != "peer-refused":
                        raise
        return actors


def error_code(answer: PeerResponse) -> object:
    return as_document(answer.document.get("error")).get("code")


def _retry_after(answer: PeerResponse) -> float:
    asked = answer.headers.get("retry-after", "")
    with suppress(ValueError):
        return min(max(int(asked), 0), 86400)
    return max(0, seconds_ahead(asked))
