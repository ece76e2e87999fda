"""A run's templates, and which nodes hold the values of their variables. No value is stored here."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager
from dataclasses import replace

import msgspec
from peewee import SQL, fn

from ...rules.authority import Caller
from ...rules.link.launches import Resolved
from ...rules.names import check_name
from ...rules.refusal import Refusal, quote
from ...rules.requests import NewLaunch
from ...rules.work.templates import DEFAULT_MAX_SPAWNS, MOST_SPAWNS, MOST_TEMPLATES, Template
from ..db import audit, models, topics
from ..db.models import Node, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import nodes
from ..runs import runs
from . import grants, launches

Placed = dict[tuple[str, str], tuple[NewLaunch, Resolved]]  # by template and node

_TEMPLATE, _HOLDER = models.Template, models.Holder
_OF_RUN = Statement(_TEMPLATE.select().where(_TEMPLATE.run == slot("run")))
_CLEAR = Statement(_TEMPLATE.delete().where(_TEMPLATE.run == slot("run")))
_ADD = Statement(_TEMPLATE.insert(**slots("run", "name", "node", "launch", "resolved")))
_SET_MAX = Statement(Run.update(**slots("max_spawns")).where(Run.id == slot("run")))
_HOLDERS = Statement(_HOLDER.select().where(_HOLDER.run_id == slot("run")))
_HELD_BY = Statement(_HOLDER.select().where(_HOLDER.node == slot("node")))
_HOLD = Statement(_HOLDER.insert(**slots("run_id", "node")).on_conflict_replace())
_RELEASE = Statement(_HOLDER.delete().where(_HOLDER.id == slot("id")))
_LEFT_OVER = Statement(
    _HOLDER.select().where(
        ~fn.EXISTS(Run.select(SQL("1")).where(Run.id == _HOLDER.run_id, Run.state == "open")),
        fn.EXISTS(Node.select(SQL("1")).where(Node.name == _HOLDER.node, Node.state == "connected")),
    )
)


@contextmanager
def naming(name: str) -> Generator[None]:
    """Put the template's key in the team file before any refusal."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(refusal.code, f"In templates.{name}:", refusal.message) from None


def check(db: Session, templates: dict[str, Template], max_spawns: int | None = None) -> None:
    """Make the checks that need no node."""
    if len(templates) > MOST_TEMPLATES:
        raise Refusal("too-large", f"A run has at most {MOST_TEMPLATES} templates.")
    if not 0 <= (max_spawns or 0) <= MOST_SPAWNS:
        raise Refusal("invalid", f"max_spawns is 0 to {MOST_SPAWNS:,}.")
    for name, template in templates.items():
        with naming(check_name(name, "a template's name")):
            launches.check_request(template.launch)
            if not template.nodes:
                raise Refusal("invalid", "It names no node.", "List some in `nodes`, or leave that out.")
            for node in template.nodes:
                nodes.find_live(db, node)
            if unknown := sorted({*template.launch.may_launch} - {*templates}):
                raise Refusal("invalid", f"may_launch names {quote(unknown[0])}, which is no template.")


def on_node(template: Template, node: str) -> NewLaunch:
    """Return a template's launch for one node. Only `env` crosses to another machine."""
    launch = replace(template.launch, node=node, label=None, lead=None)
    return launch if node == nodes.LOCAL else replace(launch, local_env=None, default_workspace=None)


def without_values(launch: NewLaunch) -> NewLaunch:
    local_env: dict[str, str] | None = None if launch.local_env is None else {}
    return replace(launch, env=dict.fromkeys(launch.env, ""), local_env=local_env)


def stored(db: Session, run: str) -> Placed:
    return {
        (row["name"], row["node"]): (
            msgspec.json.decode(row["launch"], type=NewLaunch),
            msgspec.json.decode(row["resolved"], type=Resolved),
        )
        for row in db.rows(_OF_RUN, run=run)
    }


def differing(db: Session, run: str, templates: dict[str, Template]) -> list[str]:
    """Return the names of the templates that are new, changed or removed. Values are not compared."""
    has = {key: launch for key, (launch, _) in stored(db, run).items()}
    wants = {(name, n): without_values(on_node(it, n)) for name, it in templates.items() for n in it.nodes}
    return sorted({key[0] for key in {*has, *wants} if has.get(key) != wants.get(key)})


def put(tx: Transaction, caller: Caller, run: str, placed: Placed, max_spawns: int | None) -> None:
    """Replace a run's templates and its total of spawns. Agents that were spawned stay as they are."""
    runs.check_open(found := runs.by_id(tx, run))
    total = DEFAULT_MAX_SPAWNS if max_spawns is None else max_spawns
    placed = {key: (without_values(launch), resolved) for key, (launch, resolved) in placed.items()}
    before = stored(tx, run)
    if before == placed and (not placed or total == found["max_spawns"]):
        return
    tx.change(_CLEAR, run=run)
    for (name, node), (launch, resolved) in placed.items():
        with naming(name):
            grants.for_launch(tx, caller, run, launch)
        request, program = msgspec.json.encode(launch).decode(), msgspec.json.encode(resolved).decode()
        tx.insert(_ADD, run=run, name=name, node=node, launch=request, resolved=program)
    tx.change(_SET_MAX, run=run, max_spawns=total)
    names = ", ".join(sorted({name for name, _ in placed})) or "none"
    audit.record(tx, caller, "run.templates", run, f"{names}; at most {total} spawns")


def holders(db: Session, run: str) -> list[str]:
    return [row["node"] for row in db.rows(_HOLDERS, run=run)]


def held_by(db: Session, node: str) -> list[Row]:
    """Return a holder for each run whose values the node may have."""
    return db.rows(_HELD_BY, node=node)


def hold(tx: Transaction, run: str, given: Iterable[str]) -> None:
    """Note that these nodes may hold the run's values. A removal under way leaves the new rows."""
    for node in given:
        tx.insert(_HOLD, run_id=run, node=node)
    tx.topics.add(topics.AGENTS)


def left_over(db: Session) -> list[Row]:
    """Return the holders whose run has closed, and whose node can be asked."""
    return db.rows(_LEFT_OVER)


def release(tx: Transaction, holder: int) -> None:
    tx.change(_RELEASE, id=holder)
