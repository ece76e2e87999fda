"""The promises about everything but plain mail. Each check yields (promise, case) for each breach."""

import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from hashlib import sha256
from itertools import pairwise

from runbus.rules.refusal import Refusal
from runbus.store.retention import bundles
from support.repos import Clone

from .journal import MOST_CHILDREN, said
from .operators import TEAM

_PULLED = f"refs/remotes/runbus/{TEAM}"
_IDS = "SELECT sender || '-' || seq FROM message"
_SPAWNED = "SELECT name FROM launch WHERE record ->> 'label' LIKE 'child-%'"


def breaches(folder, entries):
    with closing(sqlite3.connect(folder / "runbus.db")) as db:
        project = Clone(folder / "project")
        branch = _Branch(project)
        yield from (("crashed", each) for each in entries["crashed"])
        yield from _parcels(entries, db, project)
        yield from _landings(entries, db, project, branch)
        yield from _claims(entries, branch)
        yield from _tasks(entries, db)
        yield from _spawns(entries, db)
        yield from _approvals(entries, db)
        yield from _notifications(entries, db)
        yield from _snapshots(entries, folder)


class _Branch:
    """The run's branch, as the operator pulled it at the end."""

    def __init__(self, project):
        self._ancestors = {}
        for line in project.git(
            "rev-list", "--topo-order", "--reverse", "--parents", f"{_PULLED}/main"
        ).split("\n"):
            self.head, *parents = line.split()
            self._ancestors[self.head] = {self.head}.union(*(self._ancestors[each] for each in parents))

    def had(self, commit, at):
        return commit in self._ancestors.get(at, ())


def _column(db, query):
    return [value for (value,) in db.execute(query)]


def _unmatched(promise, ours, theirs):
    """Whatever is not on each side exactly once."""
    ours, theirs = Counter(ours), Counter(theirs)
    return ((promise, each) for each in ours | theirs if (ours[each], theirs[each]) != (1, 1))


def _parcels(entries, db, project):
    sent = [(id, to, commit, *hashes) for _, id, to, commit, hashes in entries["shared"]]
    received = [(id, reader, commit, *hashes) for reader, id, commit, hashes in entries["received"]]
    yield from _unmatched("files", sent, received)
    stored = _column(db, f"{_IDS} WHERE id IN (SELECT message FROM attachment)")
    yield from _unmatched("files", (each[0] for each in sent), stored)
    pulled = project.git("for-each-ref", "--format=%(refname:lstrip=-1) %(objectname)", f"{_PULLED}/mail")
    yield from _unmatched(
        "sent commit", (f"{id} {commit}" for id, _, commit, *_ in sent), pulled.splitlines()
    )


def _landings(entries, db, project, branch):
    passed, last = (
        {listing for _, listing in entries["passed"]},
        _column(db, "SELECT base FROM repository")[0],
    )
    for id, tip, onto, merged in db.execute(
        "SELECT id, tip, onto, merged FROM landing WHERE state = 'landed'"
    ):
        if not (branch.had(tip, merged) and branch.had(onto, merged) and onto == last):
            yield "landed", id
        elif sha256(f"{project.git('ls-tree', '--name-only', merged)}\n".encode()).hexdigest() not in passed:
            yield "unchecked", id
        last = merged
    if last != branch.head:
        yield "landed", f"no landing made {branch.head}"
    yield from (("landed", each) for each in entries["finished"] if not branch.had(each[-1], branch.head))
    seen = defaultdict(list)
    for watcher, head in entries["saw"]:
        seen[watcher].append(head)
    for watcher, heads in seen.items():
        steps = pairwise([*heads, branch.head])
        yield from (("forward", (watcher, old, new)) for old, new in steps if not branch.had(old, new))


def _claims(entries, branch):
    """What the workers were told: a claim follows its task's release, and brings its prerequisites' code."""
    owners, tips = {}, {task: tip for _, task, _, tip in entries["finished"]}
    after = {task: needs for _, task, _, needs in entries["added"]}
    for _, task, owner, head in entries["claimed"]:
        if owner and owners.get(task):
            yield "two owners", (task, owners[task], owner)
        owners[task] = owner
        if owner and not all(branch.had(tips.get(each), head) for each in after[task]):
            yield "prerequisite", (task, owner, head)


def _tasks(entries, db):
    """What the hub stored: no task or claim that nobody was told of, and none before its time."""
    tasks = db.execute("SELECT 't' || id, title, state, owner FROM task").fetchall()
    yield from _unmatched("task", (each[1:3] for each in entries["added"]), (each[:2] for each in tasks))
    taken = [(task, owner) for task, _, state, owner in tasks if state not in ("waiting", "ready")]
    yield from _unmatched("task", (each[1:3] for each in entries["finished"]), taken)
    after, states = {task: needs for _, task, _, needs in entries["added"]}, {}
    for _, task, state in entries["task event"]:
        if state == "claimed" and any(states.get(each) != "done" for each in after.get(task, ())):
            yield "prerequisite", task
        states[task] = state


def _spawns(entries, db):
    children, alive = _column(db, _SPAWNED), set()
    yield from _unmatched("spawn", (name for _, name in entries["spawned"]), children)
    starts = Counter(name for _, name in entries["started"])
    yield from (("spawn", name) for name in starts - Counter(children))
    waiting = set(children)
    for _, name, state in entries["agent event"]:
        if name in waiting:
            waiting.remove(name)
            alive.add(name)
            if len(alive) > MOST_CHILDREN:
                yield "spawn limit", sorted(alive)
        if state in ("exited", "stopped"):
            alive.discard(name)


def _approvals(entries, db):
    """`closed` is what the hub says while it cannot know which answer was taken."""
    stored = db.execute("SELECT detail, id, state FROM approval").fetchall()
    yield from _unmatched("approval", (each[1] for each in entries["answered"]), (each[0] for each in stored))
    got, told = {title: verdict for _, title, verdict in entries["answered"]}, defaultdict(list)
    for _, title, verdict, outcome in entries["decided"]:
        told[title].append((verdict, outcome))
    states = defaultdict(list)
    for _, id, state in entries["approval event"]:
        states[id].append(state)
    for title, id, state in stored:
        taken = [verdict for verdict, outcome in told[title] if outcome == "taken"]
        in_doubt = [verdict for verdict, outcome in told[title] if outcome == "unknown"]
        answer = got.get(title)
        if not (taken == [answer] if taken else answer in in_doubt):
            yield "approval's answer", (title, answer, taken, in_doubt)
        if state != answer and not (state == "closed" and len(in_doubt) > 1 and not taken):
            yield "approval's answer", (title, answer, state)
        if states[id] not in (["open", state], ["open", "closed", state]):
            yield "settled twice", (title, states[id])


def _notifications(entries, db):
    """Each question and each request that was left open was told. Only a crash may repeat a notification."""
    told, repeats = set(), 0
    for _, notification in entries["notified"]:
        concerns = {each["id"] for each in notification["concerns"]}
        repeats += bool(concerns & told)
        told |= concerns
    heard = {subject for _, subject, concern in entries["heard"] if concern in told}
    due = [id for _, id in entries["asked"]] + _column(db, "SELECT id FROM approval WHERE tool = 'execute'")
    yield from (("not notified", subject) for subject in due if subject not in heard)
    if repeats >= (starts := len(_column(db, "SELECT id FROM start"))):
        yield "notified twice", f"{repeats} repeats in {starts} starts of the controller"


def _snapshots(entries, folder):
    """One that was cut short must be whole too, if it is there at all."""
    complete = {name for _, name in entries["snapshot"]}
    for _, name, sizes in entries["snapshot begun"]:
        if (path := folder / "snapshots" / name).exists() or name in complete:
            try:
                bundles.verify(path)
            except Refusal as refusal:
                yield "damaged snapshot", refusal.message
                continue
            if lacks := _acknowledged(said(folder, sizes)) - _held(path):
                yield "snapshot lacks", (name, len(lacks), min(lacks))


def _acknowledged(entries):
    return {
        *(id for *_, id in entries["accepted"] + entries["asked"] + entries["spawned"] if id),
        *(each for _, id, _, commit, hashes in entries["shared"] for each in (id, commit, *hashes)),
        *(task for _, task, *_ in entries["added"]),
        *(each for _, task, _, tip in entries["finished"] for each in (f"{task} done", f"{tip} landed")),
        *(f"{title} {verdict}" for _, title, verdict, outcome in entries["decided"] if outcome == "taken"),
    }


def _held(snapshot):
    (code,) = map(Clone, snapshot.glob("code/*.git"))
    rows = f"""{_IDS} UNION ALL {_SPAWNED} UNION ALL SELECT detail || ' ' || state FROM approval
        UNION ALL SELECT 't' || id FROM task UNION ALL SELECT 't' || id || ' ' || state FROM task"""
    with closing(sqlite3.connect(f"file:{snapshot}/runbus.db?immutable=1", uri=True)) as db:
        return {
            *_column(db, rows),
            *(path.name for path in snapshot.glob("files/*")),
            *code.git("rev-list", "--all").split(),
            *(f"{commit} landed" for commit in code.git("rev-list", "main").split()),
        }
