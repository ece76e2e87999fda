"""A second run, with a repository: a team that does everything that the bus carries besides plain mail."""

import json
import subprocess
from random import Random

from runbus.client import teams
from runbus.rules.joining import NewInvite
from runbus.rules.work import team as file
from runbus.rules.work.concerns import NewTarget
from support.hub import BIN, run_command
from support.repos import Clone

from . import operators
from .drain import close, unhushed, unresolved
from .journal import END, MOST_CHILDREN, Journal, said
from .operators import TEAM
from .rig import HISTORY, Crew, insist, script

# The check and the target keep journals too. The target fails one try in four.
_CHECK = f"""[ ! -e broken ] && echo "[\\"passed\\", \\"$(LC_ALL=C ls | sha256sum | cut -c-64)\\"]" \
    >>{HISTORY}/check.jsonl"""
_TARGET = f"""read -r line && [ $(($$ % 4)) != 0 ] &&
    printf '["notified", %s]\\n' "$line" >>{HISTORY}/target.jsonl"""
_CHILD = f"""echo "[\\"started\\", \\"$RUNBUS_AGENT\\"]" >>{HISTORY}/children.jsonl; exec sleep 1d"""
# Each kind of work, by the entry that shows it.
_WORK = {
    "received": "files and commits received",
    "finished": "tasks landed",
    "built on": "tasks after others",
    "released": "tasks released",
    "check-failed": "landings that failed",
    "started": "spawns in a freed place",
    "spawn-limit": "spawns over the limit",
    "answered": "approvals answered",
    "heard": "concerns awaited and told",
    "snapshot": "snapshots completed",
}


class Team:
    """Each node has a worker and a runtime that asks for approval. One more worker joins, and one leads."""

    def __init__(self, rig, seed):
        self._hub, self._client, self._crew = rig.hub, rig.hub.client, Crew(rig.errors)
        self._project = Clone.new(HISTORY / "project", {"README": "Each commit adds a file.\n"})
        self._client.add_target(NewTarget(command=["/bin/sh", "-c", _TARGET]))
        plan = self._plan([node.name for node in rig.nodes], seed)
        teams.create_run(self._client, plan)
        teams.up(self._client, file.TeamUp(plan))
        self._follower = Crew(rig.errors)
        self._follower.start(operators.follow_events, rig.hub.new_client(), Journal(HISTORY, "events"))
        self._joined = self._join(seed)
        agents = self._client.agents(TEAM)
        self._journals = [
            Journal(HISTORY, each.name) for each in agents if not each.label.startswith("child")
        ]
        self._exiting = [each.name for each in agents if each.label.startswith(("worker", "lead"))]
        self._others = [Journal(HISTORY, name) for name in ("owner", "children", "claims")]
        workers = [each.name for each in agents if each.label.startswith(("worker", "joined"))]
        (HISTORY / "staged").write_text(json.dumps(workers))
        (HISTORY / "staged").rename(HISTORY / "workers.json")
        for n, job in enumerate(operators.JOBS):
            self._crew.start(
                job, rig.hub.new_client(), self._others[0], self._crew, Random(f"{seed} owner {n}")
            )

        self._crew.start(self._watch, rig.hub.new_client())

    def done(self):
        """How often each kind of work has been done."""
        entries = said(HISTORY, {each.name: None for each in (*self._journals, *self._others)})
        entries["started"] = entries["started"][MOST_CHILDREN:]
        return {words: len(entries[kind]) for kind, words in _WORK.items()}

    def backlog(self):
        return (
            unhushed(self._client, self._journals)
            or self._client.approvals()
            or unresolved(self._client, TEAM)
        )

    def pull(self):
        self._client.pull(TEAM, self._project.path)

    def end(self):
        self._crew.stop()
        assert self._joined.wait(60) == 0
        close(self._client, TEAM, self._exiting)
        self._follower.stop()

    def _watch(self, client):
        """Ends the run at once if one of the scripts has died."""
        while not self._crew.stopping.wait(2):
            exited = {each.name for each in insist(client.agents, TEAM) if each.state == "exited"}
            dead = [each.name for each in self._journals if each.name in exited]
            if (dead or self._joined.poll() is not None) and not self._journals[0].told(END):
                raise AssertionError(
                    insist(client.logs, dead[0], lines=20) if dead else "The joined one died."
                )

    def _plan(self, nodes, seed):
        plain = {"headless": True, "restart": "never"}
        agents = {
            "lead": file.AgentEntry(
                script("worker.py", seed, "lead"), node=nodes[0], may_launch={"child": MOST_CHILDREN}, **plain
            )
        }
        for node in nodes:
            agents[f"worker-{node}"] = file.AgentEntry(
                script("worker.py", f"{seed} {node}"), node=node, **plain
            )
            agents[f"asker-{node}"] = file.AgentEntry(
                script("runtime.py"), "acp", node=node, prompt="Begin.", **plain
            )
        child = file.TemplateEntry(["sh", "-c", _CHILD], nodes=nodes, **plain)
        code = {"repo": str(self._project.path), "check": _CHECK}
        return file.Team(TEAM, False, max_spawns=1000, agents=agents, templates={"child": child}, **code)

    def _join(self, seed):
        clone = self._project.clone(self._hub.folder / "clone")
        env = {name: self._hub.env[name] for name in ("HOME", "PATH", "LANG")}
        invite = self._client.invite(NewInvite(TEAM)).invite
        join = ["join", "--hub", self._hub.url, "--invite", invite, "--label", "joined", "--json"]
        env["RUNBUS_AGENT"] = run_command([BIN / "runbus-agent", *join], env, cwd=clone.path).ok["name"]
        return subprocess.Popen(script("worker.py", f"{seed} joined"), env=env, cwd=clone.path)
