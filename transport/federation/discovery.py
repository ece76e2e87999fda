"""Looks up a peer's software, actors and keys, through NodeInfo, WebFinger and actor documents."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urldefrag, urlencode

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from ...rules.federation import authority_of, split_address
from ...rules.refusal import Refusal, quote
from .documents import NODEINFO
from .origin import Document, Origin, as_document, as_list, peer_refused
from .peer_cache import PeerCache
from .signatures import Scheme


@dataclass(frozen=True)
class Software:
    """What a peer runs, and the signature scheme to try first. `name` is empty if it has no NodeInfo."""

    name: str = ""
    version: str = ""
    scheme: Scheme = "draft-cavage"


@dataclass(frozen=True)
class RemoteActor:
    """An actor's URI, and the path of its inbox on the peer."""

    id: str
    inbox: str


@dataclass(frozen=True)
class Signer:
    """A verified public key, with its owner's actor URI and NAME@HOST address."""

    actor: str
    address: str
    key: RSAPublicKey


class Discovery:
    """Cached look-ups at one peer. They are unsigned: some servers answer a signed one without the key."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._software = PeerCache(self._find_software)
        self._ids = PeerCache(self._find_id)
        self.actor = PeerCache(self._find_actor)
        self.signer = PeerCache(self._find_signer)

    async def software(self) -> Software:
        return await self._software(self._origin.url)

    def forget_software(self) -> None:
        self._software.forget(self._origin.url)

    def forget_actor(self, address: str) -> None:
        self._ids.forget(address)
        self.actor.forget(address)

    async def _find_software(self, url: str) -> Software:
        try:
            index = await self._origin.document(f"{url}/.well-known/nodeinfo", "NodeInfo")
            found = await self._origin.document(link, "NodeInfo") if (link := nodeinfo_url(index)) else {}
        except Refusal as refusal:
            if refusal.code != "peer-refused":
                raise
            return Software()
        name, version = (
            str(as_document(found.get("software")).get(each, ""))[:60] for each in ("name", "version")
        )
        modern = "rfc9421" in as_list(as_document(found.get("metadata")).get("signatures"))
        return Software(name, version, "rfc9421" if modern else "draft-cavage")

    async def _find_id(self, address: str) -> str:
        query = urlencode({"resource": f"acct:{address}"}, safe=":@")
        found = await self._origin.document(f"{self._origin.url}/.well-known/webfinger?{query}", address)
        for link in _links(found):
            if link.get("rel") == "self" and "json" in str(link.get("type", "json")):
                self._origin.target(link.get("href"))
                return link["href"]
        raise peer_refused(f"{self._origin.url} names no ActivityPub actor for {address}.")

    async def _find_actor(self, address: str) -> RemoteActor:
        uri = await self._ids(address)
        found = await self._origin.document(uri, f"the actor {address}")
        return RemoteActor(uri, self._origin.target(found.get("inbox")))

    async def _find_signer(self, key_id: str) -> Signer:
        """Fetch a key, and check that its owner's document lists it and WebFinger agrees on the owner.

        Otherwise a file that one of the peer's users uploaded could sign for another.
        """
        url = urldefrag(key_id).url
        owner = await self._origin.document(url, "the key")
        if (uri := owner.get("owner") or owner.get("id")) != url:
            owner = await self._origin.document(uri, "the key's owner")
        listed = [as_document(each) for each in as_list(owner.get("publicKey"))]
        key = next(
            (each for each in listed if each.get("id") == key_id and each.get("owner", uri) == uri), None
        )
        if not key or owner.get("id") != uri:
            raise peer_refused(f"{quote(key_id)} is not a key of {quote(uri)}.")
        address = f"{owner.get('preferredUsername')}@{authority_of(self._origin.url)}"
        if "@".join(split_address(address)) != address or await self._ids(address) != uri:
            raise peer_refused(f"{quote(uri)} is not {quote(address)}.")
        return Signer(owner["id"], address, _rsa(key.get("publicKeyPem")))


def nodeinfo_url(index: Document) -> str:
    """Return the URL of the NodeInfo 2.x document in a NodeInfo index, or "" if it has none."""
    links = [each for each in _links(index) if str(each.get("rel")).startswith(f"{NODEINFO}/2.")]
    return str(links[-1].get("href", "")) if links else ""


def _links(document: Document) -> list[Document]:
    return [as_document(each) for each in as_list(document.get("links"))]


def _rsa(pem: Any) -> RSAPublicKey:
    try:
        key = load_pem_public_key(str(pem).encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not (isinstance(key, RSAPublicKey) and 2048 <= key.key_size <= 8192):
        raise peer_refused("The key is not an RSA key of 2,048 to 8,192 bits.")
    return key
