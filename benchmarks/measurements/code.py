"""Commits from agent to agent, and new checkouts, beside plain git over SSH."""

import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from support.hub import Puppet
from support.programs import ROOT
from support.repos import Clone
from support.waiting import until

from ..arrivals import Copy, Skipped, Void, exactly_once
from ..cluster import PATIENCE, Cluster, cluster
from ..registry import Figure, Outcome, Trial, measurement, ratio

_SETTLE_SECONDS = 2.1  # git reads a file again if it is as new as the index


@measurement
def code(trial: Trial) -> Outcome:
    """A commit's hand-over, a second checkout and an unchanged save, beside plain git over SSH."""
    if not (shutil.which("git") and shutil.which("ssh")):
        raise Skipped("it needs `git` and `ssh`")
    count, rounds, checkouts = (2000, 3, 1) if trial.short else (50_000, 7, 2)
    makers = {"this repository": this_repository, f"{count:,} files": partial(_generate, count)}
    figures: list[Figure] = []
    hand_overs: list[float] = []
    sent: list[Copy] = []
    arrived: list[Copy] = []
    with cluster(trial.folder / "bus", 2) as bus:
        for number, (name, make) in enumerate(makers.items()):
            origin = Clone.new(trial.folder / f"project{number}" / "origin.git", {}, "--bare")
            make(origin)
            project = _Project(bus, origin, f"code{number}", sent, arrived)
            figures += project.second_checkout(name, checkouts)
            figures += (found := project.hand_over(name, rounds))
            figures += project.unchanged_save(name, rounds)
            hand_overs.append(found[0].value)
    figures.append(ratio(f"hand-over: {count:,} files, to this repository", *hand_overs[::-1], "ms"))
    work = "one-file commits between 2 SSH nodes, from the start of `send` until `wait` has ended"
    return Outcome(work, figures, exactly_once(sent, arrived))


class _Project:
    """One repository, as a run with an agent on each node, and as a remote with plain clones."""

    def __init__(self, bus: Cluster, origin: Clone, run: str, sent: list[Copy], arrived: list[Copy]) -> None:
        self._bus, self._origin, self._run, self._sent, self._arrived = bus, origin, run, sent, arrived
        self._ssh = "-c", f"core.sshCommand=ssh -F {shlex.quote(str(bus.ssh_config()))}"
        self._clones: list[Clone] = []
        bus.hub.client.create_run(run, repo=origin.path)
        self._sender, self._reader = (bus.hub.puppet(run, node) for node in bus.nodes)
        self._clone()

    def second_checkout(self, name: str, rounds: int) -> list[Figure]:
        """Time a launch until its command runs, on a node that has the repository."""
        launch = partial(self._bus.hub.puppet, self._run, self._bus.nodes[0])
        pairs = [(timed(launch), timed(self._clone)) for _ in range(rounds)]
        ours, theirs = map(median, zip(*pairs, strict=True))
        bare = median(timed(partial(launch, workspace=str(self._origin.path.parent))) for _ in range(rounds))
        return [
            Figure(f"{name}: launch with a second checkout", ours, "ms", headline=True),
            Figure(f"{name}: launch with no checkout", bare, "ms"),
            ratio(f"{name}: second checkout's speed, to git clone", theirs, ours, "ms", at_least=2),
        ]

    def hand_over(self, name: str, rounds: int) -> list[Figure]:
        pairs = [(self._by_mail(), self._by_git()) for _ in range(rounds + 1)][1:]  # the first compiles code
        ours, theirs = map(median, zip(*pairs, strict=True))
        return [
            Figure(f"{name}: commit from agent to agent", ours, "ms", headline=True),
            ratio(f"{name}: hand-over's speed, to git push and fetch", theirs, ours, "ms", at_least=2),
        ]

    def unchanged_save(self, name: str, rounds: int) -> list[Figure]:
        """Time a save that finds nothing new. After a turn, the agent does not wait for it."""

        def save() -> None:
            (branch,) = self._bus.hub.client.branches(self._run, self._sender.name, fresh=True).agents
            if branch.problem or branch.commit != head:
                raise Void(f"The checkout was not saved: {branch}.")

        head, status = (
            self._checkout(self._sender).head,
            partial(self._clones[0].git, "status", "--porcelain"),
        )
        save()
        time.sleep(_SETTLE_SECONDS)
        pairs = [(timed(save), timed(status)) for _ in range(rounds + 1)][1:]
        ours, theirs = map(median, zip(*pairs, strict=True))
        return [
            Figure(f"{name}: saving an unchanged checkout", ours, "ms", headline=True),
            ratio(f"{name}: that save, to git status", ours, theirs, "ms"),
        ]

    def _by_mail(self) -> float:
        sender, reader = self._sender, self._reader
        commit, bells = _change(checkout := self._checkout(sender)), set(reader.files("bells"))
        with _start(reader, checkout, "wait", "--timeout", str(PATIENCE)) as wait:
            until(lambda: set(reader.files("bells")) - bells)
            began = time.monotonic()
            with _start(sender, checkout, "send", "--to", reader.name, "--commit", "HEAD", commit) as send:
                wait.communicate()
                spent = (time.monotonic() - began) * 1000
                self._sent.append(Copy(json.loads(send.communicate()[0])["id"], reader.name, commit))
        self._checkout(reader).git("cat-file", "-e", f"{commit}:handed-over.txt")
        for unread in reader.mail.inbox():
            self._arrived.append(Copy(unread.id, reader.name, reader.mail.read(unread.id).commit or ""))
        return spent

    def _by_git(self) -> float:
        source, target = self._clones[:2]
        commit = _change(source)
        spent = timed(partial(source.git, *self._ssh, "push", "-q", "origin", "HEAD:main"))
        spent += timed(partial(target.git, *self._ssh, "fetch", "-q"))
        if target.git("rev-parse", "origin/main") != commit:
            raise Void("git fetch did not bring the commit.")
        return spent

    def _clone(self) -> None:
        path = self._origin.path.with_name(f"clone{len(self._clones)}")
        self._origin.git(*self._ssh, "clone", "-q", f"{self._bus.nodes[0]}:{self._origin.path}", path)
        self._clones.append(Clone(path))

    def _checkout(self, agent: Puppet) -> Clone:
        return Clone(self._bus.hub.client.agent(agent.name).workspace)


def timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return (time.monotonic() - began) * 1000


def _start(agent: Puppet, folder: Clone, *arguments: str) -> subprocess.Popen[bytes]:
    command = ["runbus-agent", *arguments, "--json"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=agent.env, cwd=folder.path, **pipes)


def _change(clone: Clone) -> str:
    return clone.commit({"handed-over.txt": os.urandom(1000).hex()})


def this_repository(origin: Clone) -> None:
    """Fill a bare repository with this project's history, or with its files if that is not here."""
    if (ROOT / ".git").exists() and Clone(ROOT).git("rev-parse", "--is-shallow-repository") == "false":
        origin.git("fetch", "-q", ROOT, "HEAD:refs/heads/main")
    else:
        for command in (("add", "-A"), ("commit", "-q", "-m", "Begin")):
            origin.git(f"--work-tree={ROOT}", *command)
    origin.git("repack", "-adq")


def _generate(count: int, origin: Clone) -> None:
    """Fill a bare repository with one commit of small files, a hundred to a folder."""
    lines = ["commit refs/heads/main", "committer Tester <tester@example.org> 0 +0000", "data 5", "Begin"]
    for number in range(count):
        path, text = (
            Path(f"part{number // 5000}", f"folder{number // 100}", f"{number}.txt"),
            os.urandom(300).hex(),
        )
        lines += [f"M 100644 inline {path}", f"data {len(text)}", text]
    origin.git("fast-import", "--quiet", input="\n".join([*lines, ""]))
