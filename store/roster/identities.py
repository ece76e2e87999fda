"""Names and their profiles. A name is issued once, never reused, and never equal to a label."""

from ...rules.authority import Caller
from ...rules.refusal import Refusal
from ...rules.roster import HUB, MAX_PROFILE_FIELD, Kind, Profile
from ..db import hub
from ..db.models import Identity, Member
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from .name_pool import candidates

_LABELLED = Statement(Member.select(Member.name).where(Member.label == slot("label")))
_THIS = Identity.name == slot("name")
_FIND = Statement(Identity.select().where(_THIS))
_ADD = Statement(Identity.insert(**slots("name", "kind", "machine")))
_ADD_REMOTE = Statement(Identity.insert(kind="remote", **slots("name", "address")).on_conflict_ignore())
_SET_PROFILE = Statement(Identity.update(**slots("purpose", "model", "project", "machine")).where(_THIS))
_SET_SEEN = Statement(Identity.update(**slots("seen")).where(_THIS))
_SET_OLDER_TOOL = Statement(
    Identity.update(**slots("older_tool")).where(_THIS, Identity.older_tool != slot("older_tool"))
)
_OPERATORS = Statement(Identity.select(Identity.name).where(Identity.kind == "operator"))


def find(db: Session, name: str) -> Row | None:
    return db.row(_FIND, name=name)


def find_local(db: Session, name: str) -> Row | None:
    """Return this hub's own agent or operator. One that has gone still answers for what it sent."""
    found = find(db, name)
    return found if found and found["kind"] not in ("remote", "hub") else None


def get(db: Session, name: str) -> Row:
    return db.one(_FIND, name=name)


def check_unreserved(name: str) -> None:
    if name.lower() == HUB:
        raise Refusal("name-taken", f"{HUB} is the sender of the hub's own notices.", "Pick another.")


def is_free(db: Session, name: str) -> bool:
    return not find(db, name) and not db.row(_LABELLED, label=name)


def add(tx: Transaction, name: str, kind: Kind, machine: str | None = None) -> None:
    tx.insert(_ADD, name=name, kind=kind, machine=machine)


def add_remote(tx: Transaction, name: str, address: str) -> None:
    tx.insert(_ADD_REMOTE, name=name, address=address)


def issue(tx: Transaction, kind: Kind, machine: str | None = None) -> str:
    """Add an identity with a new random name, and return the name."""
    tag = hub.facts(tx)["name_tag"]
    name = next(name + tag for name in candidates() if is_free(tx, name + tag))
    add(tx, name, kind, machine)
    return name


def operators(db: Session) -> list[str]:
    return [row["name"] for row in db.rows(_OPERATORS)]


def profile(row: Row) -> Profile:
    return Profile(row["purpose"], row["model"], row["project"], row["machine"])


def change_profile(tx: Transaction, name: str, change: Profile) -> Profile:
    fields = vars(profile(get(tx, name))).copy()
    for field, value in vars(change).items():
        if value is not None:
            if len(value) > MAX_PROFILE_FIELD:
                cause = f"The profile's {field} is over {MAX_PROFILE_FIELD} characters."
                raise Refusal("invalid", cause, "Shorten it.")
            fields[field] = value.strip() or None
    tx.change(_SET_PROFILE, name=name, **fields)
    return Profile(**fields)


def change_own_profile(tx: Transaction, caller: Caller, **fields: str | None) -> Profile:
    """Change the given fields of the caller's profile. An empty string clears one."""
    return change_profile(tx, caller.name, Profile(**fields))


def mark_seen(tx: Transaction, name: str) -> None:
    tx.change(_SET_SEEN, name=name, seen=tx.now)


def set_older_tool(tx: Transaction, name: str, older: bool) -> None:
    tx.change(_SET_OLDER_TOOL, name=name, older_tool=older)
