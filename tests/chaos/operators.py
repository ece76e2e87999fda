"""What the team's operator does meanwhile. Each job has a thread and a client, and ends with the crew."""

from functools import partial
from itertools import count

from runbus.rules.draft import new_key
from runbus.rules.operations.tasks import TASK_ADD, TASK_LIST
from runbus.rules.refusal import Refusal

from .journal import HUSH, Journal
from .rig import HISTORY, insist, is_passing

TEAM = "team"
_READY_TASKS = 3
_SNAPSHOT_PAUSE = 20
_TOO_LATE = ("settled", "node-down", "not-delivered")


def add_tasks(client, journal, crew, dice):
    """Keeps a few tasks ready, half of them after recent ones, and watches the run's branch."""
    added = []
    while not (crew.stopping.wait(1) or journal.told(HUSH)):
        journal.write("saw", insist(client.branches, TEAM).head)
        for _ in range(_READY_TASKS - len(insist(client.call, TASK_LIST, run=TEAM, in_state="ready"))):
            title, after = f"task {len(added)}", sorted({*added[-1:], *added[-dice.randint(1, 4) :][:1]})
            after = after if len(added) % 2 else []
            task = insist(client.call, TASK_ADD, run=TEAM, title=title, after=after, key=new_key())
            added.append(task.id)
            journal.write("added", task.id, title, after)


def answer_questions(client, journal, crew, dice):
    """Like someone who is away, it turns to a question only once its phone has rung."""
    while not crew.stopping.wait(1):
        for message in insist(client.inbox):
            if message.type != "question" or _has_heard(client, journal, message.id):
                insist(client.read, message.id)


def decide(allow, client, journal, crew, dice):
    """Races the job that gives the other answer. Some requests are left until the target has been told."""
    while not crew.stopping.wait(dice.uniform(0.5, 1.5)):
        for request in insist(client.approvals):
            if request.tool == "execute" and not _has_heard(client, journal, request.id):
                continue
            try:
                decided = insist(client.approve if allow else client.deny, request.id, key=new_key())
                outcome = decided.outcome
            except Refusal as refusal:
                if refusal.code not in _TOO_LATE:
                    raise
                outcome = "not-taken"
            journal.write("decided", request.detail, "allowed" if allow else "denied", outcome)


def take_snapshots(client, journal, crew, dice):
    """Before each, it notes how far every journal has got. The first waits for work that it must hold."""
    claims = Journal(HISTORY, "claims")
    while not (any(kind == "finished" for kind, *_ in claims.entries()) or crew.stopping.wait(0.5)):
        pass
    (HISTORY / "snapshots").mkdir()
    for name in map(str, count()):
        sizes, pause = {path.stem: path.stat().st_size for path in HISTORY.glob("*.jsonl")}, _SNAPSHOT_PAUSE
        journal.write("snapshot begun", name, sizes)
        try:
            client.snapshot(str(HISTORY / "snapshots" / name))
            journal.write("snapshot", name)
        except Refusal as refusal:
            pause = 2
            if not (is_passing(refusal) or refusal.code in ("busy", "exists")):
                journal.write("refused", refusal.code, refusal.message)
        if crew.stopping.wait(pause) or journal.told(HUSH):
            return


def follow_events(client, journal):
    """The hub keeps only the recent ones, so they are written down as they come, until the run closes."""
    for event in client.events(TEAM, after=0):
        journal.write(f"{event.kind} event", event.subject, event.state)
        if (event.kind, event.state) == ("run", "closed"):
            return


def _has_heard(client, journal, subject):
    """Whether the target has been told of the concern about this question or request."""
    told = {it["id"] for _, each in Journal(HISTORY, "target").entries() for it in each["concerns"]}
    for concern in insist(client.concerns):
        if concern.id in told and subject in concern.remedy.replace("`", " ").split():
            journal.write("heard", subject, concern.id)
            return True
    return False


JOBS = add_tasks, answer_questions, partial(decide, True), partial(decide, False), take_snapshots
