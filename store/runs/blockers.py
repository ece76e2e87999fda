"""What blocks closing a run or backing up the hub, each with the command that clears it."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from peewee import JOIN, fn

from ...rules.names import known_as
from ...rules.refusal import Refusal
from ...rules.states import FINAL, UNREAD
from ...rules.text.phrases import being
from ..db.models import Delivery, Identity, Landing, Member, Run
from ..db.sql import Row, Session, Statement, slot
from ..mail.deliveries import AT_HUB, RECEIPTS
from ..mail.messages import message_id
from ..roster import member_views, members
from . import saves

_SHOWN = 20

_RECIPIENT = (Member.run == Delivery.run) & (Member.name == Delivery.recipient)
_OPEN = (
    RECEIPTS.select_extend(Identity.kind, Member.label)
    .select_extend(Member.state.alias("member_state"), Run.name.alias("run_name"))
    .join_from(Delivery, Identity, JOIN.LEFT_OUTER, on=Identity.name == Delivery.recipient)
    .join_from(Delivery, Member, JOIN.LEFT_OUTER, on=_RECIPIENT)
    .where(~Delivery.resolved)
)
_OF_RUN = Statement(_OPEN.where(Delivery.run == slot("run")).order_by(Delivery.id))
# With a bare column, newer SQLite starts from the identities, and walks all the mail that they ever got.
_ELSEWHERE = fn.COALESCE(Identity.kind, "").in_(["launched", "remote"])
_OFF_THE_HUB = Statement(_OPEN.where(Delivery.run.in_(Run.select(Run.id)), _ELSEWHERE))
_LANDINGS = Statement(
    Landing.select().where(Landing.run == slot("run"), Landing.ended.is_null()).order_by(Landing.id)
)


def open_deliveries(db: Session, run: str) -> Iterator[Row]:
    return db.each(_OF_RUN, run=run)


def is_stuck(delivery: Row) -> bool:
    """Tell whether cancelling cannot resolve the delivery."""
    if delivery["state"] in AT_HUB:
        return bool(delivery["doubt"])
    return delivery["state"] not in UNREAD or delivery["member_state"] in FINAL


def of_delivery(row: Row) -> str:
    who = known_as(row["recipient"], row["label"], row["run_name"])
    what = f"{message_id(row)} to {who} is {row['state']}"
    if not is_stuck(row):
        return f"{what}: runbus delivery cancel {row['id']}"
    if row["state"] == "queued":
        return f"{what}, and may have arrived: wait until it is delivered or fails"
    end = members.end_command(row["recipient"], row["kind"])
    first = "" if row["member_state"] in FINAL else f"wait for its proof, or `{end}` and then "
    return f"{what}: {first}runbus delivery write-off {row['id']} --reason TEXT --confirm"


def to_stopping(member: Row) -> str | None:
    """Return what would keep an agent at `stopping`, if anything."""
    name, node, who = member["name"], member["node"], members.known_as(member)
    if member["node_state"] == "diverged":
        return f"{who}: {node} has diverged. To see why, and what to do: runbus status"
    if node and member["node_state"] != "connected":
        return f"{who}: {node} is not connected. If it is gone for good: runbus node lost {node}"
    if member["waiting"]:
        return f"{who}: {member['waiting']} To refuse what waits: runbus agent stop {name} --reject-waiting"
    if member["state"] == "stopping" and member["detail"]:
        return (
            f"{who}: {member['detail']} runbus tries again by itself. If that cannot succeed, give up"
            f" its spool and any unsaved work: runbus agent write-off {name} --spool --reason TEXT"
        )
    return None


def of_landings(db: Session, run: str) -> list[str]:
    return [
        f"Landing {row['id']} is open: wait for it, or runbus run landings {run} --cancel {row['id']}"
        for row in db.rows(_LANDINGS, run=run)
    ]


def to_closing(db: Session, run: str) -> Iterable[str]:
    agents = map(_of_agent, members.present(db, run))
    return chain(of_landings(db, run), agents, map(of_delivery, open_deliveries(db, run)))


def to_backup(db: Session) -> Iterable[str]:
    launched = [row for row in members.active(db) if row["kind"] == "launched"]
    unsaved = saves.blocking(db, (row for row in saves.behind(db) if row["state"] in FINAL))
    return chain(map(_of_agent, launched), unsaved, map(of_delivery, db.each(_OFF_THE_HUB)))


def shortened(blockers: Iterable[str]) -> list[str]:
    found = list(islice(blockers, _SHOWN + 1))
    return found if len(found) <= _SHOWN else [*found[:_SHOWN], "and more"]


def refuse(code: str, heading: str, blockers: Iterable[str]) -> None:
    if found := shortened(blockers):
        raise Refusal(code, "\n  ".join([heading, *found]))


def _of_agent(row: Row) -> str:
    state = being(member_views.shown_state(row))
    return f"{members.known_as(row)} {state}: {members.end_command(row['name'], row['kind'])}"
