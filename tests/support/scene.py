"""A hub with every kind of caller, and for each of the newer routes a good request on things that exist."""

import hashlib
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from typing import NamedTuple

from runbus.client import files, landings, tasks, teams
from runbus.client.http import HttpChannel
from runbus.rules.operations.tasks import TASK_ADD
from runbus.rules.requests import NewLaunch
from runbus.rules.signins import NewSignIn, Redeem
from runbus.rules.work.clones import OfferedCommit
from runbus.rules.work.code import NewCommits
from runbus.rules.work.concerns import NewTarget
from runbus.rules.work.landings import NewLanding
from runbus.rules.work.team import AgentEntry, Team, TeamUp, TemplateEntry

from .callers import by_socket, by_spool, by_token
from .hub import ACP_AGENT, note
from .party import Party
from .programs import need
from .repos import Clone
from .stand_in import StandIn
from .waiting import until

SCOPES = ("observe", "send", "approve", "launch", "admin")
BYTES = b"Some words.\n"
_RUNTIME = [sys.executable, "-c", ACP_AGENT]


class Request(NamedTuple):
    path: dict | None = None
    query: dict | None = None
    body: object = None


class Scene:
    """Two runs. In the first, which has a repository, tasks are made by `lead` and owned by `holder`.

    `holder` also has the landings and the mail. `callers` has a session for each caller, by name.
    """

    def __init__(self, hub, folder, stack):
        self.hub, self.owner, self._folder, self._numbers = hub, hub.client, folder, count()
        self._clone = Clone.new(folder / "clone")
        self._clone.write({".env": "A=1\n"})
        self.base = self._clone.head
        party = Party(hub, wake=True, repo=self._clone.path, check="true", copy=[self._clone.path / ".env"])
        other = Party(hub, wake=True)
        self.run, self._lone = party.run, self.owner.create_run("lone").name
        self.holder, joined, far = party.wakeable("holder"), party.wakeable("joined"), other.wakeable("far")
        self.puppets = {
            "lead": self._lead(party.run),
            "launched": hub.puppet(party.run, label="launched"),
            "far-lead": self._lead(other.run),
        }
        self.lead = self.puppets["lead"].mail.client
        self.asker = stack.enter_context(closing(StandIn(hub, party.run, folder / "asker", "asker")))
        self.tokens = {scope: hub.token(f"with-{scope}", scope) for scope in SCOPES}
        self.tokens |= {
            "nobody": None,
            "revoked": hub.token("gone", "admin"),
            "console": self._session(self.owner.http, NewSignIn()),
            "phone": self._session(
                HttpChannel(hub.url, self.tokens["admin"]), NewSignIn(["approve"], "phone")
            ),
            "holder": self.holder.token,
            "joined": joined.token,
            "far-joined": far.token,
        }
        self.owner.revoke_token("gone")
        self.callers = {name: by_token(token) for name, token in self.tokens.items()}
        self.callers |= {name: by_spool(each) for name, each in self.puppets.items()}
        self.callers["owner"] = by_socket(hub)
        for each in self.callers.values():
            stack.enter_context(each)
        self._supply(joined)
        (file := folder / "words.txt").write_bytes(BYTES)
        self._message = self.holder.send(note("t", "operator", attachments=self.holder.attach(str(file)))).id
        self._landing = self._child = None

    def request(self, route):
        """Make what the route needs, and return a request that whoever may call it gets a success with."""
        made = self._requests()[route]()
        return made._replace(path={"run": self.run} | (made.path or {}), query=made.query or {})

    def routes(self):
        return list(self._requests())

    def _requests(self):
        def fixed(body=None, query=None, **path):
            return lambda: Request(path, query, body)

        def team():
            entry = {"command": ["sleep", "600"], "headless": True}
            return Request(body={"team": {"run": self._lone, "agents": {"only": entry}}})

        def task(body=None, *, claimed=True):
            return lambda: Request({"task": self._task(claimed)}, body=body)

        def landing():
            return Request({"landing": self._open_landing().id})

        def verdict():
            made = self._open_landing()
            return Request({"landing": made.id}, body={"commit": made.commit, "step": "check", "status": 1})

        def commands():
            self._end_landings()
            return Request(body={"check_seconds": 100 + next(self._numbers)})

        def approval(body=None):
            return lambda: Request({"approval": self._approval().id}, body=body)

        def output(**more):
            return lambda: Request(body={"output": str(self._folder / f"out-{next(self._numbers)}"), **more})

        def target():
            made = NewTarget(command=["/bin/true", str(next(self._numbers))])
            return Request({"target": self.owner.add_target(made).id})

        def child():
            return Request({"agent": self._spawned()})

        def sleeper(body=None, headless=True):
            def launch():
                request = NewLaunch("local", ["sleep", "600"], headless=headless or not need("tmux"))
                return Request({"agent": self.owner.launch(self._lone, request).name}, body=body)

            return launch

        asker, file = {"agent": self.asker.name}, {"message": self._message, "number": 0}
        turn = {"key": "k", "at": time.time(), "state": "completed"}
        upload = {"sha256": hashlib.sha256(BYTES).hexdigest()}
        views = "branches changes comparison diff glance task-links tasks timeline usage landings commits"
        lists = "approvals concerns digest notify/targets uploads/limits vocabulary"
        return {
            **{f"GET /v1/runs/{{run}}/{each}": fixed() for each in views.split()},
            **{f"GET /v1/{each}": fixed() for each in lists.split()},
            "GET /v1/messages/{message}/attachments/{number}": fixed(**file),
            "GET /v1/messages/{message}/attachments/{number}/preview": fixed(**file),
            "PUT /v1/uploads/{sha256}": fixed(BYTES, {"size": len(BYTES)}, **upload),
            "POST /v1/inbox/read": fixed(query={"through": 1}),
            "POST /v1/rejections/seen": fixed({"digests": []}),
            "POST /v1/adapter/turns": fixed([turn]),
            "POST /v1/runs/{run}/caps": fixed({"max_cost": 1000}),
            "POST /v1/runs/{run}/tasks": fixed({"title": "t"}),
            "GET /v1/tasks/{task}": task(),
            "GET /v1/runs/{run}/task-links/{task}": task(),
            "GET /v1/runs/{run}/claims/next": lambda: Request(query={"task": self._task(False)}),
            "POST /v1/runs/{run}/claims": lambda: Request(body={"task": self._task(False)}),
            "POST /v1/tasks/{task}/assign": task({"agent": "holder"}, claimed=False),
            "POST /v1/tasks/{task}/cancel": task(),
            "POST /v1/tasks/{task}/release": task(),
            "POST /v1/tasks/{task}/fail": task({"text": "t"}),
            "POST /v1/tasks/{task}/done": task({"commit": self.base}),
            "POST /v1/runs/{run}/commits": fixed({"commit": self.base}),
            "POST /v1/runs/{run}/commits/pack": fixed({"message": self._message}),
            "POST /v1/runs/{run}/pack": fixed({"wants": [self.base]}),
            "POST /v1/runs/{run}/push": fixed({"commit": self.base}),
            "PUT /v1/runs/{run}/copied": fixed({"copied": [{"path": ".env", "content": "Qj0yCg=="}]}),
            "POST /v1/runs/{run}/landings": fixed({"commit": self.base}),
            "GET /v1/runs/{run}/landings/{landing}": landing,
            "POST /v1/runs/{run}/landings/{landing}/seen": landing,
            "POST /v1/runs/{run}/landings/{landing}/cancel": landing,
            "POST /v1/runs/{run}/landings/{landing}/verdict": verdict,
            "PUT /v1/runs/{run}/commands": commands,
            "GET /v1/approvals/{approval}": approval(),
            "POST /v1/approvals/{approval}/answer": approval({"allow": True}),
            "POST /v1/concerns/{concern}/dismiss": lambda: Request({"concern": self._concern()}),
            "POST /v1/agents/{agent}/interrupt": fixed(**asker),
            "POST /v1/agents/{agent}/continue": fixed(**asker),
            "POST /v1/agents/{agent}/clear-rejects": fixed(**asker),
            "POST /v1/spawns": fixed({"template": "worker"}),
            "POST /v1/spawns/{agent}/interrupt": child,
            "POST /v1/spawns/{agent}/stop": child,
            "POST /v1/teams/plan": team,
            "POST /v1/teams/up": team,
            "POST /v1/agents/{agent}/restart": sleeper({}),
            "POST /v1/agents/{agent}/park": sleeper(),
            "WEBSOCKET /v1/agents/{agent}/screen": sleeper(headless=False),
            "POST /v1/runs/{run}/down": fixed(run=self._lone),
            "POST /v1/doctor/engine": fixed({"headless": True}),
            "POST /v1/notify/targets": fixed({"command": ["/bin/true"]}),
            "POST /v1/notify/test": lambda: target() and Request(),
            "DELETE /v1/notify/targets/{target}": target,
            "POST /v1/snapshots": output(),
            "POST /v1/archives/closed": output(confirm=True),
            "POST /v1/nodes/{node}/adopt": fixed({}, node="local"),
            "POST /v1/nodes/{node}/archives/write-off": fixed({"confirm": True, "reason": "r"}, node="local"),
        }

    def _lead(self, run):
        def bring_up(command):
            lead = AgentEntry(command, headless=True, may_launch={"worker": 50})
            worker = TemplateEntry(_RUNTIME, adapter="acp", headless=True, allow_bus_tools=False)
            up = teams.up(self.owner, TeamUp(Team(run, agents={"lead": lead}, templates={"worker": worker})))
            return up.agents[0].name

        return self.hub.puppet_by(bring_up)

    def _session(self, channel, wanted):
        with closing(channel), closing(HttpChannel(self.hub.url)) as browser:
            code = channel.call("POST", "/v1/signins", wanted)["code"]
            return browser.call("POST", "/v1/session", Redeem(code))["token"]

    def _supply(self, joined):
        """Give the hub the base as everyone's commit, and a new one of the holder's."""
        self._commit, commits = self._clone.commit({"new.txt": ""}), f"/v1/runs/{self.run}/commits"
        command, wanted = ["git", "pack-objects", "-q", "--revs", "--stdout"], f"{self._commit}\n".encode()
        pack = self._folder / "new.pack"
        pack.write_bytes(subprocess.check_output(command, input=wanted, cwd=self._clone.path))
        files.upload(self.holder.channel, attached := self.holder.attach(str(pack))[0])
        self.holder.channel.call("POST", commits, OfferedCommit(self._commit, attached))
        for each in (self.holder, joined):
            each.channel.call("POST", commits, OfferedCommit(self.base))
        self.owner.http.call("POST", f"/v1/runs/{self.run}/push", NewCommits(self.base))

    def _task(self, claimed):
        task = self.lead.call(TASK_ADD, run=self.run, title="t").id
        if claimed:
            tasks.claim(self.holder, task)
        return task

    def _end_landings(self):
        if self._landing:
            if landings.get(self.owner, self.run, self._landing.id).is_open:
                landings.cancel(self.owner, self.run, self._landing.id)
            landings.mark_seen(self.holder, self._landing)
        until(lambda: not any(each.is_open for each in landings.of_run(self.owner, self.run)))

    def _open_landing(self):
        """Return a new landing that waits for the holder's verdict."""
        self._end_landings()
        asked = landings.ask(self.holder, self.run, NewLanding(self._commit))
        self._landing = landings.follow(self.holder, asked, 60, until_check=True)
        assert self._landing.state == "checking"
        return self._landing

    def _approval(self):
        self.asker.ask(detail=(detail := f"make {next(self._numbers)}"))
        return until(lambda: next((it for it in self.owner.approvals() if it.detail == detail), None))

    def _concern(self):
        """Return the id of an approval's concern. Each that is dismissed leaves the list."""
        if not any(each.kind == "approval" for each in self.owner.concerns()):
            self._approval()
        return until(lambda: next((it.id for it in self.owner.concerns() if it.kind == "approval"), None))

    def _spawned(self):
        if not self._child or self.owner.agent(self._child).state != "ready":
            self._child = self.lead.channel.call("POST", "/v1/spawns", {"template": "worker"})["name"]
            until(lambda: self.owner.agent(self._child).presence == "idle")
        return self._child


@contextmanager
def scene_on(hub, folder):
    with ExitStack() as stack:
        yield Scene(hub, folder, stack)
