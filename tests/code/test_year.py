"""A hub that archives by itself stays the same size, run after run."""

import os
from collections import Counter

from runbus.node.git import pruning
from runbus.rules.git.refs import held
from runbus.rules.git.runner import Git
from support.repos import Clone
from support.waiting import until
from support.year import NODES, year

# Names, key hashes and the record of each archival stay for good, and the rest has its own cap.
_MAY_GROW = {"identity", "request", "audit", "archive", "shelved", "result", "event", "traffic", "concern"}


def test_runs_far_past_the_limit_are_never_refused_and_leave_nothing_behind(tmp_path):
    with year(tmp_path, runs=4) as busy:
        busy.work(2, at_once=1)
        early = busy.weigh()
        busy.work(4)
        busy.work(2, at_once=1)
        late = busy.weigh()
        grown = {table for table in late.rows - early.rows if not table.startswith(("search", "sqlite"))}
        assert grown <= _MAY_GROW
        with busy.hub.database() as db:
            # Only this tiny limit is worth a concern, and only the archivals stay in the audit log.
            assert {row[0] for row in db.execute("SELECT subject FROM concern")} <= {"runs"}
            audited = {row[0] for row in db.execute("SELECT action FROM audit WHERE run IS NULL")}
        assert audited == {"node.add", "run.archive", "spool.pull"}
        # git decides how many files a repository has, so the stores are judged by their commits.
        more = {part: n for part, n in (late.entries - early.entries).items() if not part.endswith("/code")}
        assert more == {f"{node}/{empty}": 1 for node in NODES for empty in ("archive", "history")}
        assert len(os.listdir(busy.hub.state / "code")) == 2 and len(busy.hub.client.archives()) == 6
        tops = (busy.hub.state / "local", busy.hub.folder / "node-far")
        stores = [Clone(path) for top in tops for path in top.glob("*/*/code/*/.git")]
        assert len(stores) == len(NODES)
        until(lambda: all(_objects(store)["commit"] < 4 for store in stores))


def _objects(store):
    return Counter(store.git("cat-file", "--batch-all-objects", "--batch-check=%(objecttype)").split())


class _Fence:
    def __init__(self, home, check=lambda: None):
        self.home, self.check = str(home), check


def test_a_store_drops_only_what_nothing_needs_and_only_while_nothing_uses_it(tmp_path):
    clone = Clone.new(tmp_path / "clone")
    first, commits = clone.head, {}
    for name in ("stashed", "promised", "dropped"):
        commits[name] = clone.commit({name: os.urandom(5000)})
        clone.git("reset", "-q", "--hard", first)
    clone.git("reflog", "expire", "--expire=all", "--all")
    for commit in (commits["stashed"], first):
        clone.git("update-ref", "--create-reflog", "refs/stash", commit)
    (folder := tmp_path / "code" / "one").mkdir(parents=True)
    store = Git(str((clone.path / ".git").rename(folder / ".git")), foreign=True)

    def left(fence):
        pruning.prune(fence, store)
        return {name for name, commit in commits.items() if held(store, [commit])}

    with pruning.using(store, [commits["promised"]]):
        assert left(_Fence(tmp_path)) == set(commits)
    (folder / "checkout").mkdir()
    assert left(_Fence(tmp_path)) == set(commits)
    (folder / "checkout").rmdir()
    assert left(_Fence(tmp_path, (folder / "late").mkdir)) == set(commits)
    (folder / "late").rmdir()
    assert left(_Fence(tmp_path)) == {"stashed", "promised"}
    Clone(store.folder).git("fsck", "--no-dangling")
