"""A team file: `init`, `up` and `down`."""

import secrets
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import click
import psutil
import pytest

from runbus.cli.commands.team.file import read_team
from runbus.cli.commands.team.view import needs, show_plan
from runbus.client import Client, teams
from runbus.rules.work.team import AgentEntry, Team, TeamUp, TemplateEntry
from runbus.rules.work.team_plans import plan_without_hub
from support.hub import ACP_AGENT, BIN, Hub, refused, run_command
from support.programs import ROOT, need
from support.waiting import until

SLEEPS = 'command = ["sleep", "600"]\nheadless = true\n'


@pytest.fixture
def file(tmp_path):
    return tmp_path / "runbus.toml"


@pytest.fixture
def name(api):
    """The name of a run that does not exist yet. Its agents are stopped afterwards."""
    yield (name := f"team-{secrets.token_hex(4)}")
    if name in [it.name for it in api.operator.runs()]:
        api.operator.finish(name, cancel_unread=True)


def by_label(document):
    return {it["label"]: it for it in document["agents"]}


def actions(document):
    return {it["label"]: it["action"] for it in document["steps"]}


def test_a_plan_says_which_agents_get_a_job_or_a_container(capsys):
    agents = {
        "boxed": AgentEntry(["a"], container="image", container_args="--memory 4g"),
        "job": AgentEntry(["b"], sbatch="", count=1),
    }
    team = Team("work", agents=agents, templates={"worker": TemplateEntry(["c"], sbatch="-p gpu")})
    with click.Context(click.Command("up")):
        show_plan(team, plan_without_hub(team), has_hub=True)
    assert [line.strip() for line in capsys.readouterr().out.splitlines()[-3:]] == [
        "launch boxed on local, in a container of image (--memory 4g): a",
        "launch job-1 on local, in a Slurm job: b",
        "let agents spawn worker on local, in a Slurm job (-p gpu): c",
    ]


def test_a_team_comes_up_is_parked_and_goes_on(api, name, file):
    (stub := file.with_name("agent.py")).write_text(ACP_AGENT)
    lead = f'[agents.lead]\ncommand = ["{sys.executable}", "{stub}", "--acp"]\nheadless = true\n'
    lead += f"may_launch = {{ worker = 1 }}\n[templates.worker]\n{SLEEPS}"
    file.write_text(
        f'run = "{name}"\nmax_cost = 4\n{lead}[agents.tester]\n{SLEEPS}count = 2\nenv = ["HOME"]\n'
    )
    assert api.runbus("up", file).code == "unconfirmed"
    assert name not in [it.name for it in api.operator.runs()]

    first = api.hub.runbus("up", file, "--confirm")
    assert first.status == 0 and "launch tester-2 on local: sleep 600" in first.out, first.err
    assert f"send --run {name} --to lead --direct TEXT" in first.err
    assert first.out.count("is ready") == 3 and "Nothing needs you" in first.out
    again = api.runbus("up", file, "--confirm").ok
    assert actions(again) == dict.fromkeys(("lead", "tester-1", "tester-2"), "keep")
    agents, run = by_label(again), api.operator.run(name)
    assert (run.wakes.by_default, run.usage.max_cost, agents["lead"]["lead"]) == (True, 4, None)
    tester = agents["tester-1"]
    assert (tester["restart"], tester["lead"], tester["env"]) == ("on-failure", "lead", ["HOME"])
    assert tester["workspace"] == str(file.parent)

    other = api.hub.puppet(name, label="other").name
    assert api.runbus("down", file).code == "unconfirmed"
    assert [it["parked"] for it in api.runbus("down", file, "--confirm").ok["agents"]] == [True] * 4

    file.write_text(
        f'run = "{name}"\nmax_cost = 5\n{lead}[agents.tester]\n{SLEEPS}count = 1\nbrief = "New."\n'
    )
    assert "change max_cost from 4 to 5\n" in api.runbus("up", file).err
    later = api.runbus("up", file, "--confirm").ok
    assert actions(later) == {"lead": "resume", "tester-1": "resume", "tester-2": "keep", "other": "resume"}
    assert {it["name"] for it in later["agents"]} == {other, *(it["name"] for it in agents.values())}
    assert "tester-1 has changed in the file (env, brief)" in later["notes"][0]
    assert "tester-2 was removed" in later["notes"][1]
    assert [it["label"] for it in later["agents"] if it["state"] != "ready"] == ["tester-2"]
    assert by_label(later)["tester-1"]["brief"] is None and api.operator.run(name).usage.max_cost == 5

    api.operator.stop_agent(tester["name"])
    assert by_label(api.runbus("up", file, "--confirm").ok)["tester-1"]["brief"] == "New."


def test_calls_at_the_same_time_start_each_agent_once(api, name):
    request = TeamUp(Team(name, agents={"w": AgentEntry(["sleep", "600"], headless=True, count=2)}))
    request = replace(request, confirmation=teams.plan(api.operator, request).confirmation)

    def up(_):
        with closing((client := Client(api.operator.http.address)).http):
            state = teams.up(client, request)
        return state.failed, sorted((it.label, it.name, it.state) for it in state.agents)

    for _ in ("launching", "going on"):
        with ThreadPoolExecutor() as pool:
            first, *others = pool.map(up, range(3))
        assert others == [first] * 2 and not first[0]
        assert [(label, state) for label, _, state in first[1]] == [("w-1", "ready"), ("w-2", "ready")]
        teams.down(api.operator, name)

    api.hub.puppet(name, label="late")
    teams.down(api.operator, name)
    assert refused(teams.up, api.operator, request).code == "unconfirmed"
    assert all(it.parked for it in api.operator.agents(name))


def test_spawned_agents_are_parked_and_go_on_with_their_team(api, name, file):
    spawns = "test -e spawned || { runbus-agent spawn worker --label child && : > spawned; }; exec sleep 600"
    lead = f'command = ["sh", "-c", "{spawns}"]\nheadless = true\nmay_launch = {{ worker = 1 }}\n'
    file.write_text(f'run = "{name}"\n[agents.lead]\n{lead}[templates.worker]\n{SLEEPS}')
    assert api.runbus("up", file, "--confirm").ok
    until(file.with_name("spawned").exists)
    parked = by_label(api.runbus("down", file, "--confirm").ok)
    assert parked["child"]["parked"] and parked["child"]["workspace"] == str(file.parent)
    again = api.runbus("up", file, "--confirm").ok
    assert (actions(again), again["notes"]) == ({"lead": "resume", "child": "resume"}, [])
    assert by_label(again)["child"]["state"] == "ready"

    regrant = f"`runbus agent regrant {parked['child']['name']}`"
    file.write_text(file.read_text().replace("[agents.lead]", '[agents.lead]\nbrief = "New."'))
    assert regrant in api.runbus("up", file, "--confirm").ok["notes"][0]
    assert regrant in api.hub.runbus("agent", "stop", "lead", "--run", name).err


def test_two_commands_start_one_controller_and_a_third_goes_on_after_its_crash(offline, tmp_path, file):
    hub = Hub(tmp_path / "hub")
    file.write_text(f'run = "crew"\n[agents.w]\n{SLEEPS}count = 2\n')

    def up(_=None):
        return {it["name"]: it["state"] for it in hub.runbus("up", file, "--confirm", "--json").ok["agents"]}

    try:
        with ThreadPoolExecutor() as pool:
            first, second = pool.map(up, range(2))
        assert first == second and [*first.values()] == ["ready"] * 2
        (controller := psutil.Process(hub.client.status().pid)).kill()
        until(lambda: not controller.is_running() or controller.status() == psutil.STATUS_ZOMBIE)
        file.write_text(file.read_text().replace("count = 2", "count = 3"))
        unsure = hub.runbus("up", file).out
        assert "if it is new, create the run" in unsure and "launch, resume or keep w-1" in unsure
        assert len(third := up()) == 3 and first.keys() < third.keys()
    finally:
        hub.runbus("run", "finish", "crew", "--confirm")
        hub.runbus("stop")


def test_a_team_gets_checkouts_and_its_plan_warns_of_the_check(api, name, clone, file):
    file.write_text(f'run = "{name}"\nrepo = "{clone.path}"\ncheck = "true"\n[agents.a]\n{SLEEPS}')
    done = api.runbus("up", file, "--confirm")
    assert "outside their runtime's sandbox" in done.err
    assert api.operator.run(name).repository.check == "true"
    assert done.ok["agents"][0]["workspace"].endswith(done.ok["agents"][0]["name"])
    file.write_text(file.read_text().replace('"true"', '"false"'))
    assert "Changed since the run was made: check." in api.runbus("up", file).ok["notes"][-1]

    file.write_text(
        file.read_text().replace('check = "false"', 'setup = "echo \'a b\'"\ncheck_timeout = "2h"')
    )
    said = api.hub.runbus("up", file).out
    assert "what was not applied" in said and "Nothing needs you" not in said
    assert api.runbus(*shlex.split(said.partition("Apply that with `runbus ")[2].partition("`")[0])).ok
    assert "Nothing needs you now." in api.hub.runbus("up", file).out


def test_up_warns_of_uncommitted_work_before_it_asks_and_says_how_to_give_a_job(api, name, clone):
    clone.write({"runbus.toml": f'run = "{name}"\nrepo = "."\n[agents.lead]\n{SLEEPS}'})
    assert "Uncommitted" not in api.hub.runbus("up", cwd=clone.path).err
    clone.write({"draft.txt": "not yet"})
    asked = api.hub.runbus("up", cwd=clone.path)
    assert "Uncommitted changes to 1 path" in asked.err and "No agent was started" in asked.err
    assert f"send --run {name} --to lead TEXT" in api.hub.runbus("up", "--confirm", cwd=clone.path).err
    again = api.hub.runbus("up", cwd=clone.path).err
    assert "Uncommitted" not in again and "To give work" not in again


def test_up_names_a_changed_repo_base_or_copy(api, name, clone, file, tmp_path):
    def notes(repo, *lines):
        file.write_text("\n".join([f'run = "{name}"', f'repo = "{repo}"', *lines, "[agents.a]", SLEEPS]))
        return api.runbus("up", file, "--confirm").ok["notes"]

    clone.commit({".gitignore": ".env"})
    clone.write({".env": "secret"})
    began = clone.head
    assert notes(clone.path, 'copy = [".env"]') == []
    clone.commit({"later": ""})
    assert (
        notes(clone.path, 'copy = ["./.env"]')
        == notes(clone.path, 'copy = [".env"]', f'base = "{began}"')
        == []
    )
    base, copy = notes(clone.path, 'base = "HEAD"')
    assert clone.head[:12] in base and began[:12] in base and "give `run` a new name" in base
    assert "`copy` has changed" in copy and ".env" in copy
    clone.git("init", str(tmp_path / "other"))
    assert "lacks the commit" in notes(tmp_path / "other")[0]
    assert "could not be compared" in notes(tmp_path / "gone")[0]


@pytest.mark.parametrize("status", [0, 1])
def test_up_waits_for_the_set_up_which_is_no_concern(api, name, clone, file, status):
    gate = file.with_name("gate")
    setup = f"until test -e {gate}; do sleep 0.05; done; echo bo''om; exit {status}"
    file.write_text(f'run = "{name}"\nrepo = "{clone.path}"\nsetup = "{setup}"\n[agents.a]\n{SLEEPS}')

    def up_until_set_up():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        up = subprocess.Popen([BIN / "runbus", "up", file, "--confirm"], env=api.hub.env, **pipes)
        assert any("set-up command is running" in line for line in up.stdout)
        return up

    if status:
        (up := up_until_set_up()).send_signal(signal.SIGINT)
        assert "Agents may have started" in up.communicate()[1]
    up = up_until_set_up()
    assert [it for it in api.operator.concerns() if it.run_id == api.operator.run(name).id] == []
    gate.touch()
    out, err = up.communicate()
    assert (up.returncode, "boom" in err, "Nothing needs you" in out) == (status, bool(status), not status)


def test_a_team_file_that_is_not_here_may_be_elsewhere(api, file):
    assert "Run this in the team's folder" in api.runbus("down", file).json["error"]["message"]


def test_a_failed_agent_that_will_be_restarted_is_said_to_be(api):
    failed = replace(api.operator.agent(api.launched("ada").name), state="exited", exit_code=1)
    for due, is_said in ((None, False), ("2027-01-01T00:00:00.000+00:00", True)):
        (need,) = needs(SimpleNamespace(failed={}, agents=[replace(failed, restarts_at=due)]))
        assert "has failed" in need and ("will start it again" in need) == is_said


def test_an_agent_that_fails_is_named_with_the_command_that_shows_why(api, name, file):
    file.write_text(f'run = "{name}"\n[agents.a]\ncommand = ["false"]\nheadless = true\nrestart = "never"\n')
    done = api.runbus("up", file, "--confirm")
    assert done.code == "launch-failed"
    assert f"runbus agent logs {done.json['agents'][0]['name']}" in done.json["needs"][0]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            f"max_cots = 1\nwake = 1\ncheck = 'x'\n[agents.a]\ncomand = ['x']\nrepo = '.'\ngrant = '1y'\n"
            f"[agents.b]\n{SLEEPS}count = 2\nprompt = 'x'\nmay_launch = {{ wroker = 1 }}\n"
            f"env = ['NOT_SET', 'KEY=s3cret', 'ghp_s3cret0123456789abc']\n[agents.b-2]\n{SLEEPS}"
            "env = { KEY = 's3cret' }\n[templates.worker]\ncommand = 'claude'\nrestart = 'always'\n",
            [
                *("max_cots: This key is unknown. Did you mean max_cost", "wake: ", "check: "),
                *("agents.a.comand: ", "agents.a.command: ", "agents.a.repo: ", "agents.a.grant: "),
                *("agents.b.prompt: ", "agents.b.may_launch: ", "Did you mean worker?", "NOT_SET is not set"),
                *("agents.b.env[1]: ", "agents.b.env[2]: ", "agents.b-2.env: ", "b-2 is repeated"),
                *("templates.worker.command: ", "templates.worker.restart: "),
            ],
        ),
        (
            f"[agents.ok]\n{SLEEPS}[agents.a]\n{SLEEPS}node = 'locl'\n[agents.b]\ncommand = ['no-such']\n"
            f"headless = true\n[agents.c]\n{SLEEPS}workspace = 'gone'\n[agents.runbus]\n{SLEEPS}"
            f"[templates.t]\n{SLEEPS}nodes = ['gpu9']\n",
            ["agents.a.node: ", "agents.b.command: ", "agents.c.workspace: ", "agents.runbus: ", "t.nodes: "],
        ),
        (f"repo = 'gone'\n[agents.a]\n{SLEEPS}", ["repo: "]),
        (f"[agents.a]\n{SLEEPS}[agents.a]\n{SLEEPS}", ["('agents', 'a') twice"]),
        ('check = "grep \\d"\n', ["single quotes"]),
        (f"[agents.a]\n{SLEEPS}may_launch = {{ worker = '2' }}\n", ["agents.a.may_launch.worker: "]),
        ("[agents.a]\ncommand = ['no-such']\n", ["). Install it there, give its absolute path in `command`"]),
        ("[[agents]]\n", ["agents: It must be a table"]),
    ],
    ids=["in the file", "on the hub", "no clone", "a table twice", "escape", "count", "program", "no table"],
)
def test_every_mistake_is_named_before_anything_starts(api, name, file, text, named):
    file.write_text(f'run = "{name}"\n{text}')
    done = api.hub.runbus("up", file, "--confirm")
    assert done.status == 1 and [each for each in named if each not in done.err] == [], done.err
    assert "s3cret" not in done.out + done.err
    assert name not in [it.name for it in api.operator.runs()]


def test_the_manuals_file_means_the_same_with_crlf_and_a_byte_order_mark(file, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    text = (ROOT / "docs/teams.md").read_text().split("```toml\n")[1].split("```")[0] + 'brief = """a\nb"""\n'
    file.write_text(text)
    plain = read_team(file, hub_is_here=True)
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_team(file, hub_is_here=True) == plain and plain.repo == str(file.parent)


def test_init_writes_a_team_for_what_it_finds_and_runs_no_runtime(clone, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "git").symlink_to(need("git"))
    for runtime in ("codex", "opencode"):
        (programs / runtime).write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
        (programs / runtime).chmod(0o700)

    def init():
        return run_command([BIN / "runbus", "init", "--json"], {"PATH": str(programs)}, cwd=clone.path)

    assert init().ok["runtimes"] == ["codex", "opencode"] and not (tmp_path / "ran").exists()
    team = read_team(file := clone.path / "runbus.toml", hub_is_here=True)
    assert {key: it.command for key, it in team.agents.items()} == {
        "lead": ["codex"],
        "opencode": ["opencode"],
    }
    assert team.repo == str(clone.path)
    file.write_text("mine")
    assert init().code == "exists" and file.read_text() == "mine"
