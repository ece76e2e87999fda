"""The hub's own row: its identity, its address and how full it is."""

from peewee import fn

from ...rules.limits import Limits, disk_full
from ...rules.records import Usage
from . import topics
from .models import Hub
from .sql import Row, Session, Statement, Transaction, slots

_HUB = Statement(Hub.select())
_SET_ADDRESS = Statement(Hub.update(**slots("public_url", "url_chosen", "port")))
_PROBE = Statement(Hub.update(probes=Hub.probes + 1))
_LEAVE = Statement(Hub.update(federation=0, allow_http=0))
_RENEW = Statement(Hub.update(instance=fn.LOWER(fn.HEX(fn.RANDOMBLOB(6)))))


def facts(db: Session) -> Row:
    return db.one(_HUB)


def set_address(tx: Transaction, public_url: str, port: int, *, chosen: bool) -> None:
    tx.change(_SET_ADDRESS, public_url=public_url, url_chosen=chosen, port=port)
    tx.topics.add(topics.FEDERATION)


def renew(tx: Transaction) -> None:
    """Give a restored hub a new id and turn federation off, so it shares no spools or peers."""
    tx.change(_RENEW)
    leave_federation(tx)


def leave_federation(tx: Transaction) -> None:
    """Turn federation off in a restored hub, which lacks the key that its peers know."""
    tx.change(_LEAVE)


def probe(tx: Transaction) -> None:
    """Make a real write, so that a health check covers the path that sends take."""
    if tx.disk_full:
        raise disk_full()
    tx.change(_PROBE)


def usage(db: Session, limits: Limits) -> list[Usage]:
    used = facts(db)
    return [
        Usage(name, used[name], getattr(limits, name))
        for name in ("runs", "messages", "deliveries", "unresolved", "total_file_bytes")
    ]
