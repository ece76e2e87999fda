"""Signs and verifies a POST, as RFC 9421 or as draft-cavage. Each covers target, host, date and body."""

# http-message-signatures leaves its exports and its `message` parameters undeclared.
# pyright: reportPrivateImportUsage=false, reportUnknownMemberType=false

import re
import time
import warnings
from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import UTC, timedelta
from email.utils import formatdate, parsedate_to_datetime
from hashlib import sha256
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from http_message_signatures import (
    HTTPMessageSignaturesException,
    HTTPMessageVerifier,
    MappingKeyResolver,
)
from http_message_signatures.algorithms import RSA_V1_5_SHA256
from http_message_signatures.signatures import SignatureVerifyWarning

from ...rules.federation import authority_of
from ...rules.refusal import Refusal

Scheme = Literal["rfc9421", "draft-cavage"]

WINDOW = 300  # seconds, either side of now
_CAVAGE_COVERS = ("(request-target)", "host", "date", "digest")
# `@target-uri` holds the host, and the `created` parameter, which the verifier insists on, the date.
_RFC_NEEDS = ("@method", "@target-uri", "content-digest")
_PARAMETER = re.compile(r'\b([A-Za-z]{1,16})=(?:"([^"]*)"|(\d+))')

# A label only picks the signature here. What it must cover, and whose it must be, is checked all the same.
warnings.simplefilter("ignore", SignatureVerifyWarning)


@dataclass
class Post:
    """An HTTP POST to sign or verify. Header names are in lower case."""

    origin: str
    target: str
    headers: dict[str, str]
    body: bytes
    method = "POST"

    def __post_init__(self) -> None:
        # Never the Host header as it came: a proxy may change it, and a replay would bring another hub's.
        self.headers["host"] = authority_of(self.origin)

    @property
    def url(self) -> str:
        return self.origin + self.target


def bad_signature(cause: str) -> Refusal:
    return Refusal("bad-signature", cause, "Sign target, host, date and digest with the actor's RSA key.")


def sign(post: Post, scheme: Scheme, key_id: str, key: RSAPrivateKey) -> None:
    """Add the signature headers to `post`. The library's signer would add half again to the RSA's time."""

    def signature(base: bytes) -> str:
        return b64encode(key.sign(base, PKCS1v15(), SHA256())).decode()

    headers, now = post.headers, int(time.time())
    headers["date"] = formatdate(now, usegmt=True)
    if scheme == "rfc9421":
        headers["content-digest"] = f"sha-256=:{_digest(post.body)}:"
        covered = {'"@method"': "POST", '"@target-uri"': post.url, '"@authority"': headers["host"]}
        covered |= {f'"{name}"': headers[name] for name in ("date", "content-digest")}
        described = f'({" ".join(covered)});created={now};keyid="{key_id}";alg="rsa-v1_5-sha256"'
        covered['"@signature-params"'] = described
        base = "\n".join(f"{name}: {value}" for name, value in covered.items())
        headers |= {"signature-input": f"sig1={described}", "signature": f"sig1=:{signature(base.encode())}:"}
    else:
        headers["digest"] = f"SHA-256={_digest(post.body)}"
        headers["signature"] = (
            f'keyId="{key_id}",algorithm="rsa-sha256",headers="{" ".join(_CAVAGE_COVERS)}",'
            f'signature="{signature(_cavage_base(post, _CAVAGE_COVERS, {}))}"'
        )


def claimed_key(post: Post) -> str:
    """Return the key id that the request claims, unverified. Refuse one that is unsigned or out of date."""
    key_id = _parameters(post).get("keyid")
    if not key_id:
        raise bad_signature("The request is not signed.")
    if "date" in post.headers and not abs(seconds_ahead(post.headers["date"])) <= WINDOW:
        raise bad_signature(f"The request's Date is not within {WINDOW} s of this hub's clock.")
    return key_id


def seconds_ahead(date: str) -> float:
    """Return how far an HTTP date is ahead of our clock, or NaN if it cannot be parsed."""
    try:
        when = parsedate_to_datetime(date)
        # Python takes a date with no zone, or with -0000, for local time.
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return float("nan")


def verify(post: Post, key: RSAPublicKey) -> None:
    if "signature-input" in post.headers:
        _verify_rfc(post, key)
    else:
        _verify_cavage(post, key)


def _parameters(post: Post) -> dict[str, str]:
    """Return the parameters of the first signature, which is the sender's: a proxy adds its own last."""
    header = next(filter(None, map(post.headers.get, ("signature-input", "signature", "authorization"))), "")
    return {name.lower(): text or number for name, text, number in reversed(_PARAMETER.findall(header))}


def _verify_rfc(post: Post, key: RSAPublicKey) -> None:
    verifier = HTTPMessageVerifier(
        signature_algorithm=RSA_V1_5_SHA256,
        key_resolver=MappingKeyResolver(public_keys={claimed_key(post): key}, private_keys={}),
    )
    verifier.max_clock_skew = timedelta(seconds=WINDOW)
    verifier.allow_label_only_selection = True
    several = "," in post.headers.get("signature", "")
    label = post.headers["signature-input"].partition("=")[0] if several else None
    try:
        verifier.verify(
            post, max_age=timedelta(), expect_label=label, require_components=_RFC_NEEDS, body=post.body
        )
    except HTTPMessageSignaturesException as error:
        raise bad_signature(f"The signature does not hold: {str(error)[:200] or 'wrong key'}.") from None


def _verify_cavage(post: Post, key: RSAPublicKey) -> None:
    given = _parameters(post)
    covered = tuple(given.get("headers", "").lower().split())
    timed = "(created)" in covered  # which stands in for Date
    if missing := [name for name in _CAVAGE_COVERS if name not in covered and not (timed and name == "date")]:
        raise bad_signature(f"The signature does not cover {', '.join(missing)}.")
    digests = (each.strip().partition("=") for each in post.headers.get("digest", "").split(","))
    if ("sha-256", _digest(post.body)) not in ((name.lower(), value) for name, _, value in digests):
        raise bad_signature("The body does not match its SHA-256 Digest.")
    try:
        if float(given.get("expires", "inf")) < time.time() - WINDOW:
            raise bad_signature("The signature has expired.")
        if timed and not abs(float(given["created"]) - time.time()) <= WINDOW:
            raise bad_signature(f"The signature was not made within {WINDOW} s of this hub's clock.")
        key.verify(b64decode(given["signature"]), _cavage_base(post, covered, given), PKCS1v15(), SHA256())
    except (InvalidSignature, KeyError, ValueError):
        raise bad_signature("The signature does not hold.") from None


def _cavage_base(post: Post, covered: tuple[str, ...], parameters: dict[str, str]) -> bytes:
    values = {
        **post.headers,
        **{f"({name})": value for name, value in parameters.items()},
        "(request-target)": f"post {post.target}",
    }
    return "\n".join(f"{name}: {values[name]}" for name in covered).encode("latin-1")


def _digest(body: bytes) -> str:
    return b64encode(sha256(body).digest()).decode()
