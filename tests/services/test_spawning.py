"""Spawning through the real helper and tool: variables, keys, stops, and a crash."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

import pytest

from runbus.client import teams
from runbus.rules.work.team import AgentEntry, Team, TeamUp, TemplateEntry
from support.far_node import far_node
from support.hub import _REPORT_AND_SLEEP, Puppet, refused
from support.in_process import Agent
from support.processes import variables
from support.waiting import until

SECRET = "s3cret-of-a-template"
REPORT = 'set -- "$0/$(basename "$RUNBUS_SPOOL")"; exec sh -c \'' + _REPORT_AND_SLEEP + '\' "$1"'


def bring_up(hub, run, folder, **more):
    """Start a lead that may spawn workers. Each agent writes its environment to `folder`."""
    command = ["sh", "-c", REPORT, str(folder)]
    templates = {"worker": TemplateEntry(command, env=["KEY"], headless=True), **more}
    lead = AgentEntry(command, headless=True, may_launch=dict.fromkeys(templates, 2))
    team = Team(run, agents={"lead": lead}, templates=templates)
    request = TeamUp(team, {"KEY": SECRET}, hub.env | {"FROM_SHELL": "yes"})
    (agent,) = (it for it in teams.up(hub.client, request).agents if it.label == "lead")
    return agent.name, variables(folder / agent.name)


def holding_secret(hub):
    found = []
    for path in filter(Path.is_file, hub.folder.rglob("*")):
        with suppress(FileNotFoundError):  # the helper renames files meanwhile
            found += [path] * (SECRET.encode() in path.read_bytes())
    return found


def test_a_lead_spawns_and_stops_its_own(api, tmp_path):
    hub = api.hub
    name, env = bring_up(
        hub, api.run, tmp_path, broken=TemplateEntry(["false"], headless=True, restart="never")
    )
    lead = Agent(env, hub.home, name)
    (kept,) = holding_secret(hub)
    assert (kept.parent.name, kept.stat().st_mode & 0o777) == ("templates", 0o600)

    spawn = partial(lead, "spawn", "worker", "--label", "w", "--prompt", "Fix it.", "--key", "once")
    spawned = spawn().ok
    assert (spawned["label"], spawn().ok["name"]) == ("w", spawned["name"])
    child = Agent(variables(tmp_path / spawned["name"]), hub.home)
    assert (child.env["KEY"], child.env["FROM_SHELL"], "KEY" in env) == (SECRET, "yes", False)
    until(lambda: "Your first prompt" in child.text("inbox").out)
    assert 'sender_kind="agent"' in child("read", child("inbox").ok[0]["id"]).ok["body"]["text"]
    assert child("spawn", "worker").code == child("stop", "lead").code == "forbidden"
    assert (child("interrupt", "lead").code, lead("interrupt", "w").code) == ("forbidden", "no-adapter")
    assert [each.operator for each in hub.client.audit() if each.target == spawned["name"]] == [name]
    assert "SPAWNED BY" in hub.runbus("agent", "list", "--run", api.run).out
    assert f"{name}, from the template worker" in hub.runbus("agent", "show", spawned["name"]).out
    assert "has stopped" in lead.mcp("agent", action="stop", agent="w")[0]

    assert lead("spawn", "broken").ok
    until(lambda: "broken-1" in lead.text("inbox").out)

    orphan = lead("spawn", "worker").ok["name"]
    child = Agent(variables(tmp_path / orphan), hub.home)
    assert api.runbus("agent", "stop", name).ok
    assert child("agents").code == "grant-revoked"
    child("send", "--to", "operator", "from an orphan")
    until(lambda: "its grant ended" in (hub.client.agent(orphan).waiting or ""))
    assert "from an orphan" not in hub.texts(api.run)
    until(lambda: f"runbus agent regrant {orphan}" in api.runbus("status").out)
    assert api.runbus("agent", "regrant", orphan).ok
    assert child("agents").ok
    until(lambda: "from an orphan" in hub.texts(api.run))

    assert api.runbus("run", "finish", api.run, "--confirm").ok
    until(lambda: not kept.exists())
    assert holding_secret(hub) == []


def test_a_changed_template_gives_its_variables_only_to_later_spawns(api, tmp_path):
    plain = TemplateEntry(["sh", "-c", REPORT, str(tmp_path)], headless=True)
    name, env = bring_up(api.hub, api.run, tmp_path, worker=plain)
    spawn = partial(Agent(env, api.hub.home, name), "spawn", "worker")
    old = spawn().ok["name"]
    assert "KEY" not in variables(tmp_path / old)
    api.hub.becomes(old, "ready")

    bring_up(api.hub, api.run, tmp_path)
    (tmp_path / old).unlink()
    api.operator.restart_agent(old)
    assert "KEY" not in variables(tmp_path / old)
    assert variables(tmp_path / spawn().ok["name"])["KEY"] == SECRET


def test_a_missing_program_is_named_before_anything_starts(api, tmp_path):
    missing = TemplateEntry(["/no/such/program"], headless=True)
    assert "templates.odd" in refused(bring_up, api.hub, api.run, tmp_path, odd=missing).message
    assert api.operator.agents(api.run) == []


def test_a_spawn_outlives_a_killed_controller_with_its_variables(hub, tmp_path):
    (folder := tmp_path / "reports").mkdir()
    lead = Puppet(*bring_up(hub, "team", folder))
    # The key is stored with the spawn, and the node may or may not have heard of it by the kill.
    call = partial(lead, "spawn", "worker", "--key", "once")
    first = Thread(target=call)
    first.start()
    until(lambda: len(hub.client.agents("team")) == 2)
    hub.restart()
    hub.node_becomes("local", "connected")
    first.join()
    name = call().ok["name"]
    assert variables(folder / name)["KEY"] == SECRET
    assert [each.name for each in hub.client.agents("team")] == [lead.name, name]


@pytest.mark.parametrize("reachable", [True, False])
def test_a_removed_node_loses_its_templates_values_or_is_said_to_keep_them(shared, room, tmp_path, reachable):
    with far_node(shared, f"for-{room}", tmp_path) as node:
        bring_up(
            shared, room, tmp_path, far=TemplateEntry(["true"], env=["KEY"], headless=True, nodes=[node.name])
        )
        (values,) = shared.folder.glob(f"node-{node.name}/*/*/templates/*")
        if not reachable:
            node.unplug()
        removed = shared.runbus("node", "remove", node.name)
        assert removed.status == 0
        assert values.exists() == ("may still hold the values" in removed.out) == (not reachable)
