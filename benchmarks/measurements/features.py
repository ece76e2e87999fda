"""The features for teams through each interface, at a usual size and at ten times that."""

import json
import os
import pty
import shutil
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import count
from pathlib import Path
from random import Random

from runbus.client import landings
from runbus.rules.batch import Keyed
from runbus.rules.draft import new_key
from runbus.rules.operations.tasks import TASK_ADD
from runbus.rules.roster import OWN_RUN
from runbus.rules.work.attachments import MAX_ATTACHMENTS
from runbus.rules.work.landings import NewLanding
from support.hub import BIN, Puppet, note
from support.processes import variables
from support.repos import Clone
from support.stand_in import StandIn
from support.waiting import until

from ..arrivals import Copy, Skipped, Void, exactly_once
from ..callers import Line, StdioMcp, execute, in_turns, use_tool
from ..cluster import PATIENCE, cluster, room
from ..prose import prose
from ..registry import Figure, Outcome, Trial, measurement, ratio, worst
from .code import timed

_RUN = "team"
_USUAL = {"agents": 5, "tasks": 100, "landings": 20, "messages": 100, "diff lines": 300, "files": 3}
_TINY = {"agents": 2, "tasks": 10, "landings": 1, "messages": 5, "diff lines": 10, "files": 1}
_AGENT = ["sh", "-c", 'env -0 > "$0/$$"; mv "$0/$$" "$0/$RUNBUS_AGENT"; exec sleep 3600']
_VIEWS = (
    *("/v1/overview", "/v1/digest?formatted=words", "/v1/approvals", "/v1/concerns"),
    *(
        f"/v1/runs/{_RUN}/{view}"
        for view in (
            *("glance?formatted=words", "task-links", "timeline", "landings", "changes", "branches"),
            *("comparison?formatted=hunks:diff", "messages?tail=100&formatted=text"),
        )
    ),
)
_READS = (
    *("agent list", "digest", "usage", "approvals", "concern list", "task list"),
    *("run landings", "run diff", "run diff --agent lead", "run pull", "up --confirm"),
)
Calls = dict[str, Callable[[], object]]


@measurement
def features(trial: Trial) -> Outcome:
    """Teams, tasks, code, files, usage and archives through each interface, at two sizes."""
    if not shutil.which("git"):
        raise Skipped("it needs `git`")
    tenfold = {name: 10 * size for name, size in _USUAL.items()} | {"files": MAX_ATTACHMENTS}
    sizes = [_TINY] if trial.short else [tenfold, _USUAL]
    times: dict[str, list[float]] = {}
    with ExitStack() as stack:
        teams = [_Team(stack, trial.folder / str(each["agents"]), each) for each in sizes]

        def take(steps: Callable[[_Team], Calls], turns: int = 0) -> list[str]:
            calls = [*map(steps, teams)]
            for name in calls[0]:
                each = dict(enumerate(it[name] for it in calls))
                more = 5 if name.startswith("GET") else 1
                found = in_turns(each, turns * more).values() if turns else map(timed, each.values())
                times[name] = [*found]
            return [*calls[0]]

        take(_Team.beginning)
        with ExitStack() as working:
            for team in teams:
                team.work(working)
            take(_Team.first_pull)
            daily = take(_Team.daily, 0 if trial.short else 2)
        arrived = sum(team.arrived() for team in teams)
        take(_Team.ending)
    work = ", ".join(f"{' or '.join(f'{it[name]:,}' for it in sizes[::-1])} {name}" for name in _USUAL)
    if trial.short:
        return Outcome(work, [Figure(name, time, "ms") for name, (time,) in times.items()], arrived)
    ratios = [ratio(name, *pair, "ms") for name, pair in times.items()]
    slowest = max(daily, key=lambda name: times[name][0])
    figures = [
        worst("a feature at ten times the size, to the usual", ratios, at_most=10),
        Figure("slowest daily call at ten times the size", times[slowest][0], "ms", 1000, basis=slowest),
    ]
    return Outcome(work, ratios + figures, arrived, teams[0].bus.raised)


class _Team:
    """A hub with one team on a repository. Each method that returns `Calls` is a stage of its life."""

    def __init__(self, stack: ExitStack, folder: Path, size: dict[str, int]) -> None:
        self.bus = stack.enter_context(cluster(folder, 0, **room(16_384)))
        self._client, self._folder, self._size = self.bus.hub.client, folder, size
        self._chance, self._numbers, self._sent = Random(size["agents"]), count(), list[Copy]()
        (folder / "started").mkdir()
        entry = f"command = {json.dumps([*_AGENT, str(folder / 'started')])}\nheadless = true\n"
        team = f'run = "{_RUN}"\nrepo = "."\nwake = false\n[templates.extra]\n{entry}'
        team += f"[agents.lead]\n{entry}may_launch = {{ extra = 3 }}\n"
        team += f"[agents.worker]\n{entry}count = {size['agents'] - 1}\n"
        self._project = Clone.new(folder / "project", {"runbus.toml": team})
        self._client.close_run(self._client.runs()[0].id)

    def beginning(self) -> Calls:
        return self._commands("up --confirm", name="runbus up, at first")

    def work(self, stack: ExitStack) -> None:
        """Give the run its history: tasks, mail, landings, turns, usage and open approval requests."""
        size, chance, client = self._size, self._chance, self._client
        agents = {each.label: each.name for each in client.agents(_RUN)}
        self._lead = lead = Puppet(agents["lead"], variables(self._folder / "started" / agents["lead"]))
        self._checkout, self._mcp = Clone(lead.env["PWD"]), stack.enter_context(StdioMcp(lead.env))
        tasks: list[str] = []
        for _ in range(size["tasks"]):
            after = chance.sample(tasks[-30:], min(len(tasks), chance.randrange(4)))
            tasks.append(client.call(TASK_ADD, run=_RUN, title=prose(60), text=prose(400), after=after).id)
        for _ in range(size["messages"] // 5):
            drafts = [note(self._markdown(), chance.choice([*agents.values()])) for _ in range(5)]
            client.send_batch(_RUN, [Keyed(new_key(), each) for each in drafts])
        for _ in range(size["landings"]):
            asked = NewLanding(self._commit(size["diff lines"] // size["landings"]))
            landings.mark_seen(lead.mail.client, landings.ask(lead.mail.client, OWN_RUN, asked, wait=60))
        for number in range(1 + size["agents"] // 6):
            played = stack.enter_context(closing(StandIn(self.bus.hub, _RUN, self._folder / f"p{number}")))
            for _ in range(size["messages"] // 5):
                played.use("claude-sonnet-4-5", chance.randrange(90_000), chance.randrange(9000))
            played.finish(self._markdown())
            played.ask("Bash", prose(80))
            played.settle()
        (self._reader,) = self.bus.join(1, _RUN)

    def first_pull(self) -> Calls:
        return self._commands("run pull", name="runbus run pull, at first")

    def daily(self) -> Calls:
        line = Line.bearing(self.bus.hub.url, self.bus.hub.token("watcher", "observe"))
        tool, agent = partial(use_tool, self._mcp), self._agent
        return {
            **{f"GET {path}": partial(line, path) for path in _VIEWS},
            **self._commands(*_READS),
            "runbus log, at a terminal": partial(self._at_terminal, "log"),
            "runbus send --to @all": lambda: self._runbus("send", "--to", "@all", self._to_all()),
            "runbus send --attach, download": self._files_from_operator,
            "runbus snapshot": lambda: self._runbus("snapshot", "--output", self._new_path()),
            "runbus-agent agents": partial(agent, "agents"),
            "runbus-agent task list": partial(agent, "task", "list"),
            "runbus-agent task claim, done": self._do_task,
            "runbus-agent send --to @all": lambda: agent("send", "--to", "@all", self._to_all()),
            "runbus-agent send --attach": lambda: agent("send", "--to", "operator", *self._files()),
            "runbus-agent send --commit": lambda: agent(
                "send", "--to", "worker-1", "--commit", self._commit(15), "Please review."
            ),
            "runbus-agent land": lambda: agent("land", self._commit(15)),
            "runbus-agent spawn, stop": lambda: agent("stop", agent("spawn", "extra")["name"]),
            "MCP agents": partial(tool, "agents"),
            "MCP task list": partial(tool, "task", action="list"),
            "MCP task add": lambda: tool("task", action="add", title=prose(60), after=["t9"]),
            "MCP send to @all": lambda: tool("send", to=["@all"], text=self._to_all()),
            "MCP land": lambda: tool("land", ref=self._commit(15)),
        }

    def ending(self) -> Calls:
        archive = str(self._folder / "archive")
        return {
            **self._commands("down --confirm"),
            **self._commands("up --confirm", name="runbus up, after down"),
            "runbus run finish --archive": partial(
                self._runbus, "run", "finish", _RUN, "--confirm", "--cancel-unread", "--archive", archive
            ),
            "runbus log --archive": partial(self._runbus, "log", "--archive", archive),
            "runbus search --archive": partial(self._runbus, "search", "object", "--archive", archive),
        }

    def arrived(self) -> int:
        """Check the mail to `@all`, in the inbox of the agent that joined last."""
        until(lambda: len([*self.bus.inboxes([self._reader])]) >= len(self._sent), PATIENCE)
        held = (Copy(each.text, each.recipient, "") for each in self.bus.inboxes([self._reader]))
        return exactly_once(self._sent, held)

    def _commands(self, *lines: str, name: str = "") -> Calls:
        return {name or f"runbus {each}": partial(self._runbus, *each.split()) for each in lines}

    def _runbus(self, *words: str) -> str:
        return execute([BIN / "runbus", *words], self.bus.hub.env, self._project.path)

    def _at_terminal(self, *words: str) -> None:
        screen, terminal = pty.openpty()
        with subprocess.Popen([BIN / "runbus", *words], env=self.bus.hub.env, stdout=terminal) as process:
            os.close(terminal)
            with open(screen, "rb", buffering=0) as shown, suppress(OSError):  # how Linux ends a terminal
                shown.readall()
            if process.wait(PATIENCE):
                raise Void(f"`runbus {words[0]}` failed at a terminal.")

    def _agent(self, *words: str) -> dict[str, str]:
        return json.loads(execute(["runbus-agent", *words, "--json"], self._lead.env, self._checkout.path))

    def _do_task(self) -> None:
        task = self._agent("task", "claim")["id"]
        self._commit(15)
        self._agent("task", "done", task, prose(200))

    def _files_from_operator(self) -> None:
        sent = json.loads(self._runbus("send", "--json", "--to", "lead", *self._files()))
        self._runbus("download", sent["id"], "--output", self._new_path())

    def _files(self) -> list[str]:
        paths = [self._new_path() for _ in range(self._size["files"])]
        for path in paths:
            Path(path).write_bytes(self._chance.randbytes(self._chance.randrange(1000, 200_000)))
        return [*(word for path in paths for word in ("--attach", path)), "Here they are."]

    def _to_all(self) -> str:
        self._sent.append(Copy(text := prose(300), self._reader.name, ""))
        return text

    def _commit(self, lines: int) -> str:
        code = "".join(f"{prose(60)!r}\n" for _ in range(lines))
        return self._checkout.commit({f"src/part{next(self._numbers)}.py": code}, prose(60))

    def _markdown(self) -> str:
        code = f"```python\nprint({prose(60)!r})\n```\n" * (self._chance.random() < 0.3)
        return f"**{prose(40)}**\n\n{prose(self._chance.randrange(100, 900))}\n\n- `{prose(30)}`\n{code}"

    def _new_path(self) -> str:
        return str(self._folder / f"made{next(self._numbers)}")
