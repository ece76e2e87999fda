"""A simulated year: many short runs with files, commits and checkouts, on a hub that archives by itself.

`make year` runs it at the default limits, and prints what each folder and table holds as the runs go by.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from runbus.rules.limits import ARCHIVE_FROM, Limits

from .hub import Hub, note
from .repos import Clone
from .sshd import Sshd
from .waiting import until

NODES = ("local", "far")

_WORK_BYTES = 4096  # of each file and each commit, and random, so that none is shared or compressed
_PATIENCE = 120


@dataclass(frozen=True)
class Weight:
    """The `bytes` and the number of `entries` in each part of a working folder, and each table's `rows`."""

    bytes: Counter
    entries: Counter
    rows: Counter


class Year:
    """A hub with the nodes `local` and `far`, and one project on which all its runs work."""

    def __init__(self, hub, runs_limit):
        self.hub, self.runs, self._limit = hub, 0, runs_limit
        self.project = Clone.new(hub.folder / "project")

    def work(self, count, at_once=2):
        """Begin and finish this many runs, some at a time. Any refusal is raised."""
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(self._run, range(self.runs, self.runs + count)))
        self.runs += count

    def weigh(self):
        """Wait until archival has caught up, and return what the working folders hold."""
        until(self._is_settled, _PATIENCE)
        return until(self._weight, _PATIENCE)

    def _weight(self):
        weight = Weight(Counter(), Counter(), Counter({k: len(v) for k, v in self.hub.tables().items()}))
        with suppress(FileNotFoundError):  # a node is pruning
            for part, path in self._paths():
                weight.entries[part] += 1
                weight.bytes[part] += 0 if path.is_dir() else path.lstat().st_size
            return weight

    def _run(self, number):
        """An agent is sent a file, commits, mails the commit with a file, and leaves an edit behind."""
        client = self.hub.new_client()
        with closing(client.http):
            run = client.create_run(f"run-{number}", repo=self.project.path).id
            agent = self.hub.puppet(run, NODES[number % len(NODES)], "worker", client=client)
            (brief := self.hub.folder / f"brief-{number}").write_bytes(os.urandom(_WORK_BYTES))
            client.send(note(f"Task {number}.", "worker", attachments=client.attach(str(brief))), run)
            (task,) = until(agent.mail.inbox, _PATIENCE)
            assert Path(agent.mail.read(task.id).attachments[0].path).read_bytes() == brief.read_bytes()
            brief.unlink()
            checkout = Clone(client.agent(agent.name).workspace)
            checkout.commit({"work.bin": os.urandom(_WORK_BYTES)})
            checkout.write({"result.bin": os.urandom(_WORK_BYTES)})
            words = ("--to", "operator", "--commit", "HEAD", "--attach", "result.bin", f"Done: {number}.")
            assert agent("send", *words, cwd=checkout.path).ok
            until(lambda: len(client.log(run)) == 2, _PATIENCE)
            client.finish(run)

    def _is_settled(self):
        pending = """SELECT (SELECT runs FROM hub) >= ?
            OR EXISTS (SELECT * FROM archive WHERE step != 'done')
            OR EXISTS (SELECT * FROM shelved WHERE copy IS NULL)"""
        with self.hub.database() as db:
            if db.execute(pending, [ARCHIVE_FROM * self._limit]).fetchone()[0]:
                return False
            return len(os.listdir(self.hub.state / "code")) <= len(db.execute("SELECT * FROM run").fetchall())

    def _paths(self):
        """Yield each file and folder, with the part of the hub that it counts for, such as `far/spools`."""
        state, far = self.hub.state, self.hub.folder / "node-far"
        for owner, top in (("controller", state), ("local", state / "local"), ("far", far)):
            for path in top.rglob("*"):
                parts = path.relative_to(top).parts
                if owner == "controller":
                    if parts[0] != "local":
                        yield f"{owner}/{parts[0]}", path
                else:
                    yield f"{owner}/{parts[0] if parts[0] == 'helper' else parts[:3][-1]}", path
        yield from (("homes", path) for path in self.hub.home.rglob("*"))


@contextmanager
def year(folder, **limits):
    """Yield a `Year` whose archives go to `folder/archives`. `limits` replace the defaults."""
    lines = ["[archive]", f'folder = "{folder}/archives"', "[limits]"]
    config = "\n".join([*lines, *(f"{name} = {value}" for name, value in limits.items())])
    with Sshd(folder / "sshd") as sshd, Hub(folder / "hub", config) as hub, hub.checked():
        hub.add_node("far", sshd)
        yield Year(hub, Limits(**limits).runs)


def _report(weights):
    for title, of in (("bytes", "bytes"), ("files and folders", "entries"), ("rows", "rows")):
        columns = [getattr(weight, of) for weight in weights.values()]
        print(f"\n{title + ' after run':32}", *(f"{runs:>11,}" for runs in weights))
        for name in sorted({name for column in columns for name in +column}):
            print(f"{name:32}", *(f"{column[name]:>11,}" for column in columns))
        for owner in ("controller", *NODES) if of != "rows" else ():
            totals = (sum(n for name, n in each.items() if name.startswith(owner)) for each in columns)
            print(f"{owner + ', in all':32}", *(f"{total:>11,}" for total in totals))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--limit", type=int, default=Limits().runs, help="the `runs` limit")
    parser.add_argument("--at-once", type=int, default=3, help="how many runs are open together")
    options, weights, began = parser.parse_args(), {}, time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="runbus-year-", ignore_cleanup_errors=True) as folder,
        year(Path(folder).resolve(), runs=options.limit) as hub,
    ):
        try:
            for month in range(1, 13):
                hub.work(options.runs * month // 12 - hub.runs, options.at_once)
                if month in (1, 2, 3, 6, 9, 12):
                    weights[hub.runs] = hub.weigh()
                print(f"Month {month}: {hub.runs:,} runs, {time.monotonic() - began:.0f} s.", flush=True)
        finally:
            _report(weights)


if __name__ == "__main__":
    main()
