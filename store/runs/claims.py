"""Claims: taking a task, and each way in which a claim ends.

waiting --its prerequisites are done--> ready --claim--> claimed --> done | failed
`cancel` ends any task that is not done, and `release` puts any such task back.
"""

from peewee import SQL

from ...rules.authority import Caller
from ...rules.refusal import Refusal
from ...rules.work.landings import NewLanding
from ...rules.work.tasks import NEEDS_COMMIT, NO_TASK, Task, status, task_id, to_free
from ..db import audit, models, topics
from ..db.models import Offer, Repository
from ..db.sql import Row, Session, Statement, Transaction, slot
from . import landings, runs, tasks

_TASK = models.Task
_NEXT = Statement(
    _TASK.select()
    .where(_TASK.run == slot("run"), _TASK.state == "ready", SQL("meant_for IS :agent"))
    .order_by(_TASK.id)
    .limit(1)
)
CLOSE_OFFER = Statement(
    Offer.update(task=None, due=None).where(
        Offer.run == slot("run"), Offer.agent == slot("agent"), Offer.task.is_null(False)
    )
)
_REPOSITORY = Statement(Repository.select(Repository.run).where(Repository.run == slot("run")))


def has_repository(db: Session, run: str) -> bool:
    return bool(db.row(_REPOSITORY, run=run))


def claimable(db: Session, caller: Caller, run: str, task: str | None) -> Row | None:
    """Return the task that a claim would get, or None if it may be ready later. Otherwise refuse."""
    if task is None:
        return db.row(_NEXT, run=run, agent=caller.name) or db.row(_NEXT, run=run, agent=None)
    row = tasks.find(db, run, task)
    if (row["state"], row["owner"]) == ("claimed", caller.name):
        return row
    if row["state"] not in ("waiting", "ready") or row["meant_for"] not in (None, caller.name):
        raise _refusal(db, NO_TASK, row, "Claim another.")
    return row if row["state"] == "ready" else None


def claim(tx: Transaction, caller: Caller, run: str, task: str | None) -> Task:
    """Make the caller the owner of a ready task. Claiming one's own task again changes nothing."""
    runs.check_open(runs.by_id(tx, run))
    tasks.able_member(tx, run, caller.name)
    if not (row := claimable(tx, caller, run, task)):
        remedy = "Claim with a wait, or end your turn."
        if task is not None:
            wanted = tasks.view(tx, tasks.find(tx, run, task))
            if wanted.held_by:
                remedy = f"Waiting alone will not free it. {to_free(wanted.held_by[0])}"
            raise Refusal(NO_TASK, status(wanted), remedy)
        raise Refusal(NO_TASK, "No task is ready for you.", remedy)
    if tx.change(CLOSE_OFFER, run=run, agent=caller.name):
        tx.topics.add(topics.TASKS)  # the task that it was woken for may need another agent
    return tasks.view(tx, tasks.update(tx, row, state="claimed", owner=caller.name))


def check_owner(db: Session, caller: Caller, row: Row, *states: str) -> None:
    """Refuse unless the caller owns the task, and it is claimed or in one of these states."""
    if row["owner"] != caller.name or row["state"] not in ("claimed", *states):
        is_free = row["state"] == "ready" and row["meant_for"] in (None, caller.name)
        remedy = f"You hold no claim on it, so stop working on it{' or claim it' * is_free}."
        raise _refusal(db, "not-owner", row, remedy)


def note_saved(tx: Transaction, caller: Caller, number: int, commit: str) -> None:
    """Record where the former owner's work is, for the present one."""
    check_owner(tx, caller, row := tasks.get(tx, number))
    tasks.update(tx, row, saved=commit)


def done(tx: Transaction, caller: Caller, run: str, task: str, text: str | None, commit: str | None) -> Task:
    """Finish your task. In a run with a repository, it stays claimed until `commit` has landed."""
    row = _open(tx, run, task)
    check_owner(tx, caller, row, "done")
    tasks.check_words(text)
    if row["state"] == "done":
        return tasks.view(tx, row)
    if commit is None:
        if has_repository(tx, run):
            cause = "This run has a repository, so a task is done only once its commit has landed."
            raise Refusal(
                NEEDS_COMMIT, cause, f"Run `runbus-agent task done {task_id(row['id'])}` in your clone."
            )
        return tasks.view(tx, tasks.end(tx, row, "done", text))
    landing = landings.get(tx, landings.add(tx, caller, run, NewLanding(commit)))
    tasks.update(tx, row, landing=landing["id"], result=text or row["result"])
    if landing["ended"]:
        tasks.landing_ended(tx, landing["id"], is_on_branch=landing["state"] in landings.ON_BRANCH)
    return tasks.view(tx, tasks.get(tx, row["id"]))


def fail(tx: Transaction, caller: Caller, run: str, task: str, text: str) -> Task:
    """Fail your task. Its dependants wait until it is released and done."""
    row = _open(tx, run, task)
    check_owner(tx, caller, row, "failed")
    tasks.check_words(text)
    if not text.strip():
        raise Refusal("invalid", "A failure needs its reason.", "Say why the task cannot be done.")
    return tasks.view(tx, row if row["state"] == "failed" else tasks.end(tx, row, "failed", text))


def release(tx: Transaction, caller: Caller, run: str | None, task: str) -> Task:
    """Put a task back for anyone to claim, unless it is done. For its owner, its maker and operators."""
    row = _to_manage(tx, caller, run, task, "release", or_owner=True)
    after = _disown(tx, caller, row, "waiting" if row["unmet"] else "ready", "released", meant_for=None)
    if row["state"] == "claimed" and (maker := tasks.maker_of(tx, row)) not in (caller.name, row["owner"]):
        who = tasks.named(tx, after, caller.name)
        tasks.tell(tx, after, maker, "lost its owner", f"was released by {who}.")
    return tasks.view(tx, after)


def cancel(tx: Transaction, caller: Caller, run: str | None, task: str) -> Task:
    """Cancel a task, unless it is done. Its dependants wait. For its maker and operators."""
    row = _to_manage(tx, caller, run, task, "cancel")
    return tasks.view(tx, _disown(tx, caller, row, "cancelled", "cancelled"))


def assign(tx: Transaction, caller: Caller, run: str | None, task: str, agent: str) -> Task:
    """Keep a waiting or ready task for one agent. For its maker and operators."""
    row = _to_manage(tx, caller, run, task, "assign")
    if row["state"] not in ("waiting", "ready"):
        raise _refusal(tx, "task-taken", row, "Release it first.")
    name = tasks.able_member(tx, row["run"], agent)
    return tasks.view(tx, tasks.update(tx, row, meant_for=name, given_up=0))


def _disown(tx: Transaction, caller: Caller, row: Row, state: str, verb: str, **more: object) -> Row:
    """Move a task to a state that has no owner, and tell an owner from whom it is taken."""
    if owner := row["owner"]:
        more |= {"former": owner, "saved": None, "given_up": owner == caller.name}
    after = tasks.update(tx, row, state=state, owner=None, result=None, landing=None, **more)
    if row["state"] == "claimed" and owner != caller.name:
        who = tasks.named(tx, after, caller.name)
        tasks.tell(tx, after, owner, verb, f"was {verb} by {who}, so stop working on it.")
    return after


def _to_manage(
    tx: Transaction, caller: Caller, run: str | None, task: str, verb: str, *, or_owner: bool = False
) -> Row:
    row = _open(tx, run, task)
    if not (caller.is_operator or caller.name in (tasks.maker_of(tx, row), or_owner and row["owner"])):
        who = f"{'its owner, ' * or_owner}its maker or an operator"
        raise _refusal(tx, "not-owner", row, f"Only {who} can {verb} it.")
    if row["state"] == "done":
        raise _refusal(tx, "settled", row, "Add a new task for what is left.")
    if caller.name != row["owner"]:
        audit.record(tx, caller, f"task.{verb}", task_id(row["id"]), run=row["run"])
    return row


def _open(db: Session, run: str | None, task: str) -> Row:
    row = tasks.find(db, run, task)
    runs.check_open(runs.by_id(db, row["run"]))
    return row


def _refusal(db: Session, code: str, row: Row, remedy: str) -> Refusal:
    return Refusal(code, status(tasks.view(db, row)), remedy)
