"""Launching, resuming and stopping agents."""

import json
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from runbus.rules.requests import NewLaunch
from support.hub import note, refused
from support.party import Party
from support.programs import need
from support.waiting import until


def script(text, *arguments, node="local", **options):
    return NewLaunch(node, ["sh", "-c", text, *map(str, arguments)], headless=True, **options)


def holders(folder, secret):
    return [
        path for path in Path(folder).rglob("*") if path.is_file() and secret.encode() in path.read_bytes()
    ]


def test_a_repeated_launch_key_starts_one_agent(shared, room):
    request = script("sleep 600", label="one")
    first = shared.client.launch(room, request, key=room)
    assert first.state == "ready"
    assert shared.client.launch(room, request, key=room).name == first.name
    assert refused(shared.client.launch, room, replace(request, label="two"), key=room).code == "key-reused"
    assert len(shared.client.agents(room)) == 1


def test_a_launch_that_cannot_work_records_nothing(shared, room):
    first = shared.puppet(room, label="taken")
    for word, changes in [
        ("local", {"node": "locl"}),
        ("no command", {"command": []}),
        ("no-such-program", {"command": ["no-such-program"]}),
        ("/no/such/folder", {"workspace": "/no/such/folder"}),
        (f"runbus agent stop {first.name}", {"label": "taken"}),
        ("someone's name", {"label": first.name}),
        ("someone's name", {"label": "operator"}),
        ("cannot be a label", {"label": "two words"}),
        ("variable", {"env": {"A=B": "c"}}),
        ("NUL", {"env": {"A": "\0"}}),
        ("grant", {"grant_seconds": 0}),
    ]:
        assert word in refused(shared.client.launch, room, replace(script("true"), **changes)).message
    assert [agent.name for agent in shared.client.agents(room)] == [first.name]


def test_an_exited_agent_resumes_with_its_name_and_unread_mail(shared, room, tmp_path):
    text = 'test -e "$0" || { touch "$0"; exit 3; }; runbus-agent reply "$(cat "$0")" "$RUNBUS_AGENT $A $B"'
    name = shared.client.launch(room, script(text, tmp_path / "id", env={"A": "kept", "B": "old"})).name
    assert shared.becomes(name, "exited").exit_code == 3
    sent = shared.client.send(note("while away", name), room)
    shared.reaches(room, sent, "node-stored")
    (tmp_path / "id").write_text(sent.id)

    shared.client.resume_agent(name, env={"B": "new"})
    assert shared.client.wait(room, exited=name, timeout=30).exited.exit_code == 0
    assert shared.texts(room) == ["while away", f"{name} kept new"]
    shared.reaches(room, sent, "tool-read")
    assert refused(shared.client.resume_agent, shared.puppet(room).name).code == "not-exited"


def test_mail_types_nothing_into_an_agents_terminal(shared, room, tmp_path):
    typed, tmux = tmp_path / "typed", need("tmux")
    name = shared.client.launch(room, NewLaunch("local", ["sh", "-c", 'cat > "$0"', str(typed)])).name
    shared.reaches(room, shared.client.send(note("yes\n", name), room), "node-stored")
    (file,) = shared.state.glob(f"local/*/*/launches/{name}/attempts/1.json")
    attempt = json.loads(file.read_text())
    keys = [tmux, "-S", attempt["socket"], "send-keys", "-t", attempt["pane"], "the person", "Enter"]
    subprocess.run(keys, check=True)
    assert until(lambda: typed.exists() and typed.read_text()) == "the person\n"


def test_stopping_ends_the_processes_drains_the_outbox_and_cancels_unread_mail(shared, room):
    agent = shared.puppet(room)
    read, unread = (shared.client.send(note(text, agent.name), room) for text in ("read", "unread"))
    shared.reaches(room, unread, "node-stored")
    agent.mail.read(read.id)
    for number in range(10):
        agent.drop(f"{number}.json", {"key": str(number), **vars(note(str(number), "operator"))})
    assert agent.processes()

    assert shared.client.stop_agent(agent.name).state == "stopped"
    assert agent.processes() == []
    assert shared.texts(room) == ["read", "unread", *"0123456789"]
    assert [shared.states(room)[each.id, agent.name] for each in (read, unread)] == ["tool-read", "cancelled"]
    assert agent.files("outbox") == agent.files("inbox") == []

    assert refused(shared.client.send, note("late", agent.name), room).code == "recipient-gone"
    assert agent("send", "--to", "operator", "late").status == 1
    assert refused(shared.client.resume_agent, agent.name).code == "not-exited"
    assert refused(shared.client.regrant, agent.name).code == "agent-gone"
    assert shared.client.stop_agent(agent.name).state == "stopped"


def test_a_stop_goes_on_after_a_crash(hub, run, far):
    agent = hub.puppet(run, "far")
    unread = hub.client.send(note("unread", agent.name), run)
    hub.reaches(run, unread, "node-stored")
    far.unplug()
    agent.mail.send(note("last words", "operator"))
    unsent = hub.client.send(note("unsent", agent.name), run)
    assert hub.client.stop_agent(agent.name).state == "stopping"

    hub.restart()
    assert refused(hub.client.send, note("late", agent.name), run).code == "recipient-gone"
    assert hub.states(run)[unread.id, agent.name] == "node-stored"
    assert agent.processes()
    far.plug_in()
    hub.becomes(agent.name, "stopped")
    assert agent.processes() == []
    assert hub.texts(run) == ["unread", "unsent", "last words"]
    assert [hub.states(run)[each.id, agent.name] for each in (unread, unsent)] == ["cancelled"] * 2


@pytest.mark.parametrize("way_out", ["regrant", "reject"])
def test_items_that_wait_for_a_grant_hold_a_stop(shared, room, way_out):
    launcher = shared.operator(room, "launch")
    agent = shared.puppet(room, client=launcher)
    launcher.http.close()
    shared.client.revoke_token(room)
    agent.mail.send(note("held", "operator"))
    (item,) = agent.files("outbox")
    original = (agent.spool / "outbox" / item).read_bytes()

    shared.client.stop_agent(agent.name)
    until(lambda: not (agent.spool / "tmp").exists())
    held = shared.client.agent(agent.name)
    assert held.state == "stopping" and "revoked" in held.waiting
    if way_out == "regrant":
        shared.client.regrant(agent.name)
        shared.becomes(agent.name, "stopped")
        assert shared.texts(room) == ["held"]
    else:
        stopped = shared.client.stop_agent(agent.name, reject_waiting=True)
        assert (stopped.state, [each.code for each in stopped.rejects]) == ("stopped", ["grant-revoked"])
        assert (agent.spool / f"rejected/rejected-{item}").read_bytes() == original
        assert shared.texts(room) == []


@pytest.mark.parametrize("lost", ["up", "down"])
def test_an_interrupted_launch_is_unknown_until_the_node_is_asked_and_starts_once(
    hub, run, far, tmp_path, lost
):
    starts = tmp_path / "starts"
    request = script('echo started >> "$0"; exec sleep 600', starts, node="far")
    caller = hub.new_client()
    with ThreadPoolExecutor(1) as pool:
        # Holding the database keeps the launch between the node's check of the command and the start.
        with hub.database() as db:
            db.execute("BEGIN IMMEDIATE")
            heard = far.relay.passed["down"]
            launch = pool.submit(caller.launch, run, request, key="k")
            until(lambda: far.relay.passed["down"] > heard)
            far.relay.freeze(lost)
        until(lambda: hub.client.agents(run) and far.relay.lost[lost])
        hub.kill()
        assert launch.exception().code == "outcome-unknown"
    until(lambda: starts.exists() == (lost == "down"))

    far.relay.refusing = True
    far.relay.cut()
    hub.start()
    (agent,) = hub.client.agents(run)
    assert agent.state == "unknown"
    assert "is in an unknown state" in refused(hub.client.archive, run, str(tmp_path / "out")).message
    assert hub.client.launch(run, request, key="k").name == agent.name
    far.plug_in()
    hub.becomes(agent.name, "ready")
    until(lambda: starts.exists() and starts.read_text())
    assert hub.client.stop_agent(agent.name).state == "stopped"
    assert starts.read_text() == "started\n"


def test_environment_values_are_kept_only_in_one_private_file_on_the_node(hub, run, far):
    secret = secrets.token_hex(16)
    agent = hub.puppet(run, "far", env={"API_KEY": secret})
    assert agent.env["API_KEY"] == secret
    record = hub.client.agent(agent.name)
    assert record.env == ["API_KEY"] and secret not in repr([record, hub.client.audit()])
    refusal = refused(hub.client.launch, run, NewLaunch("far", ["no-such-program"], env={"API_KEY": secret}))
    assert secret not in refusal.message

    (kept,) = holders(hub.folder / "node-far", secret)
    assert not kept.is_relative_to(agent.spool) and kept.stat().st_mode & 0o077 == 0
    hub.kill()
    assert hub.runbus("bus-export", "--run", run, "--output", hub.folder / "export", "--json").ok
    hub.start().node_becomes("far", "connected")
    hub.client.stop_agent(agent.name)
    assert holders(hub.state, agent.name)
    assert holders(hub.state, secret) == holders(hub.folder / "node-far", secret) == []
    hub.client.archive(run, str(hub.folder / "archive"))
    assert holders(hub.folder / "export", "API_KEY") and holders(hub.folder / "archive", "API_KEY")
    assert holders(hub.folder, secret) == [hub.folder / "environment-1"]  # where the agent itself wrote it


def test_a_run_closes_once_nothing_is_in_the_way_and_then_never_changes(shared, room):
    client, agent = shared.client, shared.puppet(room)
    sent = client.send(note("unread", "operator"), room, key=room)
    busy = refused(client.close_run, room)
    assert f"runbus agent stop {agent.name}" in busy.message
    assert f"runbus delivery cancel {sent.deliveries[0].id}" in busy.message

    client.stop_agent(agent.name)
    client.read(sent.id, room)
    closed = client.close_run(room)
    assert closed.state == "closed" and client.close_run(room) == closed
    assert refused(client.send, note("late", "operator"), room).code == "run-closed"
    assert refused(shared.puppet, room).code == "run-closed"
    assert refused(client.change_wakes, room, add=1).code == "run-closed"
    assert refused(client.move_agent, Party(shared).join().name, room).code == "run-closed"
    assert refused(client.set_role, agent.name, "host").code == "agent-gone"
    assert client.send(note("unread", "operator"), room, key=room) == sent

    namesake = client.create_run(room)
    assert client.run(room).id == namesake.id
    ambiguous = refused(client.archive, room, str(shared.folder / room))
    assert closed.id in ambiguous.message and namesake.id in ambiguous.message
    assert client.send(note("anew", "operator"), room).id == "operator-1"
    assert client.run(closed.id) == closed
