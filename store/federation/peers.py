"""Whether this hub federates, and with whom."""

from peewee import SQL, fn

from ...rules import federation
from ...rules.authority import Caller
from ...rules.federation import Federation, NewPublicUrl, Switch, authority_of, origin_of, split_address
from ...rules.link.loopback import is_loopback_url
from ...rules.names import suggest
from ...rules.refusal import Refusal, in_field, quote
from ..db import audit, confirmations, hub, topics
from ..db.models import Hub, Outbound, Peer
from ..db.sql import Row, Session, Statement, Transaction, slot, slots

_THIS = Peer.origin == slot("origin")
_QUEUED = Outbound.select(fn.COUNT(SQL("*"))).where(Outbound.peer == Peer.origin)
_NEWEST = Outbound.select(fn.MAX(Outbound.delivery)).where(Outbound.peer == Peer.origin)

_ALL = Statement(Peer.select(Peer, _QUEUED.alias("queued"), _NEWEST.alias("newest")).order_by(Peer.origin))
_BY_AUTHORITY = Statement(Peer.select().where(Peer.authority == slot("authority"), Peer.trusted))
_ADD = Statement(Peer.insert(**slots("origin", "authority", "added")).on_conflict_ignore())
_TRUST = Statement(Peer.update(detail=None, **slots("trusted")).where(_THIS))
_EXPLAIN = Statement(Peer.update(**slots("detail")).where(_THIS))
_SWITCH = Statement(Hub.update(**slots("federation", "allow_http")))

_ONLY_HERE = "Only this machine can reach that URL. Set another with `runbus federation set-url URL`."


def view(db: Session) -> Federation:
    facts = hub.facts(db)
    rows = [row for row in db.rows(_ALL) if row["trusted"]]
    shown = ("origin", "authority", "added", "queued", "messages", "detail")
    peers = [
        federation.Peer(*(row[each] for each in shown), confirmation=_confirmation([row])) for row in rows
    ]
    url = facts["public_url"]
    warning = _ONLY_HERE if is_loopback_url(url or "") else None
    return Federation(
        bool(facts["federation"]), bool(facts["allow_http"]), url, peers, _confirmation(rows), warning
    )


def _confirmation(peers: list[Row]) -> str:
    newest = max((row["newest"] or 0 for row in peers), default=0)
    return confirmations.of((row["origin"] for row in peers), newest)


def with_work(db: Session) -> list[str]:
    """Return the origins of trusted peers, and of removed ones whose queue has yet to be failed."""
    return [row["origin"] for row in db.rows(_ALL) if row["trusted"] or row["queued"]]


def usable(db: Session, authority: str) -> Row:
    """Return the peer. Refuse unless mail may pass between it and this hub now."""
    facts = hub.facts(db)
    if not facts["federation"]:
        raise Refusal(
            "federation-off",
            "Federation is off on this hub.",
            "An operator can run `runbus federation enable`.",
        )
    peer = db.row(_BY_AUTHORITY, authority=authority)
    if not peer:
        known = (each.authority for each in view(db).peers)
        hint = suggest(authority, known, "An operator can run `runbus peer add URL`.")
        raise Refusal("not-a-peer", f"{quote(authority)} is not a peer of this hub.", hint)
    _check_scheme(facts, peer["origin"])
    return peer


def permitted(db: Session, origin: str) -> None:
    """Refuse as `usable` does, and also another scheme than the one that the peer was added with."""
    if usable(db, authority_of(origin))["origin"] != origin:
        raise Refusal("not-a-peer", f"{origin} is not a peer of this hub.", "See `runbus peer list`.")


def of_address(db: Session, address: str) -> Row:
    return usable(db, split_address(address)[1])


def switch(tx: Transaction, caller: Caller, request: Switch, confirmation: str | None = None) -> Federation:
    confirmations.check(confirmation, view(tx).confirmation)
    allow_http = request.enabled and request.allow_http
    tx.change(_SWITCH, federation=request.enabled, allow_http=allow_http)
    if request.enabled:
        facts = hub.facts(tx)
        if origin_of(facts["public_url"]) != facts["public_url"]:
            cause = (
                f"Peers look for a hub at the root of its host, but the public URL is {facts['public_url']}."
            )
            raise Refusal(
                "invalid", cause, "Set one like https://HOST[:PORT] with `runbus federation set-url URL`."
            )
        _check_scheme(facts, facts["public_url"])
    action = "federation.enable" if request.enabled else "federation.disable"
    return _changed(tx, caller, action, "allow http" if allow_http else "hub")


def add(tx: Transaction, caller: Caller, url: str) -> Federation:
    """Trust a peer. No request is made, so it need not be running."""
    with in_field("url"):
        origin, facts = origin_of(url), hub.facts(tx)
    if origin == origin_of(facts["public_url"]):
        raise Refusal("invalid", f"{origin} is this hub's own URL.", "Add the other hub's.", field="url")
    if facts["federation"]:
        _check_scheme(facts, origin)
    if (other := tx.row(_BY_AUTHORITY, authority=authority_of(origin))) and other["origin"] != origin:
        raise Refusal("name-taken", f"{other['origin']} is a peer already.", "Remove it first.", field="url")
    tx.insert(_ADD, origin=origin, authority=authority_of(origin), added=tx.now)
    tx.change(_TRUST, origin=origin, trusted=True)
    return _changed(tx, caller, "peer.add", origin)


def find(db: Session, peer: str) -> str:
    """Return the origin of the peer with this URL or `host[:port]`."""
    found = db.row(_BY_AUTHORITY, authority=authority_of(origin_of(peer)) if "://" in peer else peer.lower())
    if not found:
        raise Refusal("unknown-peer", f"{quote(peer)} is not a peer.", "See `runbus peer list`.")
    return found["origin"]


def remove(tx: Transaction, caller: Caller, peer: str, confirmation: str | None = None) -> Federation:
    origin = find(tx, peer)
    (shown,) = (each for each in view(tx).peers if each.origin == origin)
    confirmations.check(confirmation, shown.confirmation)
    tx.change(_TRUST, origin=origin, trusted=False)
    return _changed(tx, caller, "peer.remove", origin)


def explain(tx: Transaction, origin: str, detail: str | None) -> None:
    tx.change(_EXPLAIN, origin=origin, detail=detail)


def set_url_at_start(tx: Transaction, given: str | None, listening: str, port: int) -> None:
    """Set the public URL at start. One that was chosen, or that a peer knows, outlasts a change of port."""
    facts = hub.facts(tx)
    url = given or (facts["public_url"] if facts["url_chosen"] or view(tx).peers else listening)
    _check_url_may_change(tx, url)
    hub.set_address(tx, url, port, chosen=bool(given or facts["url_chosen"]))


def _check_url_may_change(db: Session, url: str) -> None:
    if (known := hub.facts(db)["public_url"]) not in (None, url) and view(db).peers:
        cause = f"Peers know this hub as {known}. Becoming {url} renames every agent in their eyes."
        remedy = f"To do that, run `runbus federation set-url {url} --confirm` while the hub runs as before."
        raise Refusal("unconfirmed", cause, remedy)


def set_public_url(tx: Transaction, caller: Caller, request: NewPublicUrl) -> Federation:
    url = origin_of(request.url)
    if not request.confirm:
        _check_url_may_change(tx, url)
    if (facts := hub.facts(tx))["federation"]:
        _check_scheme(facts, url)
    hub.set_address(tx, url, facts["port"], chosen=True)
    return _changed(tx, caller, "hub.url", url)


def _check_scheme(facts: Row, origin: str) -> None:
    if origin.startswith("http:") and not facts["allow_http"]:
        remedy = "Use https, or allow it with `runbus federation enable --allow-http`."
        cause = f"{origin} is plain HTTP, where mail can be read on the way."
        plain = f"{cause} Use https, or turn federation on with plain HTTP allowed."
        raise Refusal("insecure", cause, remedy, field="url", plain=plain)


def _changed(tx: Transaction, caller: Caller, action: str, target: str) -> Federation:
    audit.record(tx, caller, action, target)
    tx.topics.add(topics.FEDERATION)
    return view(tx)
