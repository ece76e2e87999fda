"""Launching and looking after agents."""

from datetime import datetime

import pytest

from runbus.rules.draft import Draft
from support.sshd import Sshd
from support.waiting import until


@pytest.fixture
def launch(hub, run):
    def launch(*arguments, **options):
        flags = ["--run", run, "--label", "a", "--headless", "--json"]
        return hub.runbus("launch", *flags, *arguments, **options)

    return launch


def final_log(hub, run, *flags):
    hub.client.wait(run, exited="a", timeout=30)
    return hub.runbus("agent", "logs", "a", *flags).out


def hours_left(agent):
    return round(
        (datetime.fromisoformat(agent["grant"]["expires"]).timestamp() - datetime.now().timestamp()) / 3600
    )


@pytest.mark.parametrize("folder", ["", "inner"])
def test_a_local_workspace_is_relative_to_the_current_folder(hub, run, launch, tmp_path, folder):
    (tmp_path / "inner").mkdir()
    launch(*(["--workspace", folder] if folder else []), "--", "pwd", cwd=tmp_path)
    assert final_log(hub, run) == f"{tmp_path / folder}\n"


def test_over_tcp_the_workspace_is_the_nodes_own(hub, run, launch, tmp_path):
    launch("--", "pwd", cwd=tmp_path, env={"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("ada", "launch")})
    assert final_log(hub, run) == f"{hub.home}\n"


@pytest.mark.parametrize("separator", [["--"], []])
def test_the_commands_own_flags_reach_it(hub, run, launch, separator):
    assert launch(*separator, "printf", "%s|", "--label", "b c", "--json").ok["label"] == "a"
    assert final_log(hub, run) == "--label|b c|--json|\n"


def test_variables_are_given_or_passed_on_and_resume_replaces_them(hub, run, launch):
    launched = launch("--env", "A=1=2", "--env", "B", "--", "sh", "-c", "echo $A $B", env={"B": "s3cret"})
    assert launched.ok["env"] == ["A", "B"]
    assert "s3cret" not in launched.out
    assert final_log(hub, run) == "1=2 s3cret\n"
    assert hub.runbus("agent", "resume", "a", "--run", run, "--env", "A=new").status == 0
    assert final_log(hub, run, "--lines", "1") == "new s3cret\n"


def test_a_command_that_fails_was_still_launched(hub, run, launch):
    name = launch("--key", "k", "--", "sh", "-c", "exit 7").json["name"]
    hub.client.wait(run, exited=name, timeout=30)
    again = launch("--key", "k", "--", "sh", "-c", "exit 7")
    assert (again.code, again.json["exit_code"]) == ("launch-failed", 7)
    assert "has exited, with exit code 7." in hub.runbus("agent", "show", name).out
    assert [each["name"] for each in hub.runbus("agent", "list", "--json").ok] == [name]


def test_a_command_that_cannot_be_executed_exits_1_and_names_its_agent(hub, launch, tmp_path):
    (program := tmp_path / "broken").write_text("#!/no/such/interpreter\n")
    program.chmod(0o700)
    failed = launch("--", program)
    assert (failed.status, failed.code, failed.json["state"]) == (1, "launch-failed", "exited")
    again = hub.runbus("agent", "resume", "a")
    assert again.status == 1
    assert f"runbus agent stop {failed.json['name']}" in again.err


def test_a_launch_that_fails_at_once_says_how_to_try_again(hub, run, launch):
    flags = ["--key", "k", "--run", run, "--label", "a", "--headless", "false"]
    hub.runbus("launch", *flags)
    name = hub.becomes("a", "exited").name
    hints = hub.runbus("launch", *flags).err
    assert f"runbus agent logs {name}" in hints and f"runbus agent stop {name}" in hints


def test_what_the_users_shell_did_to_a_launch_is_pointed_out(hub, run, launch, tmp_path):
    assert "leave off the quotes" in launch("--", "echo hello").out
    with Sshd(tmp_path / "sshd") as sshd:
        hub.add_node("far", sshd)
        expanded = launch("--node", "far", "--workspace", hub.home / "src/app", "true")
        assert expanded.code == "no-workspace" and "write --workspace src/app" in expanded.out
        assert "~" not in launch("--node", "far", "--workspace", "src/app", "true").out


def test_logs_cannot_drive_the_terminal(hub, run, launch):
    launch("--", "printf", r"\033[2J\033[1;31mone\n\ttwo\a\n")
    assert final_log(hub, run) == "\\u001b[2Jone\n        two\\u0007\n"


def test_grants_take_durations(hub, launch):
    assert hours_left(launch("--grant", "12h", "--", "true").ok) == 12
    assert hours_left(hub.runbus("agent", "regrant", "a", "--grant", "2d", "--json").ok) == 48


def test_a_stop_held_by_the_outbox_says_how_to_finish(hub, run):
    agent = hub.puppet(run, label="a", client=hub.operator("ada", "launch"))
    hub.client.revoke_token("ada")
    assert agent("send", "--to", "operator", "late").json["state"] == "outbox"
    held = hub.runbus("agent", "stop", "a")
    assert "stopping" in held.out
    assert "revoked" in held.out
    assert "--reject-waiting" in held.err
    assert hub.runbus("agent", "stop", "a", "--reject-waiting", "--json").ok["state"] == "stopped"
    assert "host-rejected" in hub.runbus("agent", "show", agent.name).out


def test_a_stop_and_a_cancel_say_that_they_wait_for_the_node(hub, run, tmp_path):
    with Sshd(tmp_path / "sshd") as sshd:
        hub.add_node("far", sshd)
        hub.puppet(run, "far", "a")
        (delivery,) = hub.client.send(Draft("note", {"text": "x"}, ["a"]), run).deliveries
        until(lambda: set(hub.states(run).values()) == {"node-stored"})
    until(lambda: hub.node("far").state == "unreachable")
    assert "not cancelled yet" in hub.runbus("delivery", "cancel", str(delivery.id)).out
    assert "is stopping. Its node is not connected." in hub.runbus("agent", "stop", "a").out


def test_a_piped_table_keeps_long_names_whole(hub):
    run, label = hub.client.create_run("r" * 80).name, "l" * 80
    agent = hub.puppet(run, label=label)
    _, row = hub.runbus("agent", "list", env={"COLUMNS": "40"}).out.splitlines()
    assert row.split() == [run, label, agent.name, "ready", "running", "agent", "local"]
