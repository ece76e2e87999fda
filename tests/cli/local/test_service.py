"""The command itself, and starting and stopping the controller."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import psutil
import pytest

from support.commands import every_command
from support.hub import BIN, Hub, note, run_command
from support.sshd import Sshd
from support.waiting import until


@pytest.fixture
def idle(tmp_path):
    """A state folder whose controller is not running."""
    hub = Hub(tmp_path / "hub")
    yield hub
    for process in psutil.process_iter(["cmdline"]):
        if str(hub.state) in (process.info["cmdline"] or []):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_start_detaches_a_ready_controller_and_stop_outlasts_it(idle):
    started = idle.runbus("start", "--port", "0", "--public-url", "https://hub.example.org", "--json").ok
    process = psutil.Process(started["pid"])
    assert (os.getsid(process.pid), process.cwd(), process.terminal()) == (process.pid, "/", None)
    status = idle.runbus("status", "--json").ok
    assert started == {"url": status["url"], "pid": status["pid"]}
    assert status["public_url"] == "https://hub.example.org"
    assert idle.runbus("start", "--json").code == "already-running"

    assert idle.runbus("stop", "--json").ok["pid"] == process.pid
    assert has_ended(process)
    again = idle.runbus("start")
    assert started["url"] in again.out and "runbus status" in again.err and "run create" not in again.err


def test_stop_counts_an_unreaped_controller_as_ended(hub):
    assert hub.runbus("stop").status == 0
    assert psutil.Process(hub.process.pid).status() == psutil.STATUS_ZOMBIE


def test_start_relays_why_the_controller_cannot(idle):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert idle.runbus("start", "--port", str(taken.getsockname()[1]), "--json").code == "cannot-listen"
    idle.configure("[limits]\nmesages = 5\n")
    refused = idle.runbus("start", "--port", "0")
    assert (refused.status, refused.out) == (1, "")
    assert "mesages" in refused.err


@pytest.mark.parametrize("command", ["start", "serve", "stop"])
def test_owners_commands_refuse_a_hub_given_by_url(hub, command):
    remote = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("ada", "admin")}
    refused = hub.runbus(command, env=remote)
    assert refused.status == 1
    assert "controller's own account" in refused.err
    assert hub.runbus("status", "--json", env=remote).ok["pid"] == hub.process.pid


def test_an_absent_controller_exits_3(idle):
    shutil.rmtree(idle.state)
    refused = idle.runbus("run", "list", "--json")
    assert (refused.status, refused.code) == (3, "unreachable")
    assert "`runbus start`" in refused.out and "Errno" not in refused.out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("sned", "Did you mean send?"),
        ("terminal", "Did you mean `runbus agent terminal`?"),
        ("join", "`runbus-agent join`"),
        ("stop scout", "`runbus agent stop AGENT`"),
        ("attach scout", "`runbus agent terminal AGENT`"),
        ("send --run r --to a two words", "'words' is not expected. Put the text in quotes"),
        ("node list all", "'all' is not expected. See"),
        ("bus-archive --output d", "--run"),
        ("status --wat", "--wat"),
        ("send --run r --to a", "TEXT"),
        ("wait --run r --timeout nan", "seconds"),
        ("agent regrant a --grant 12", "12h"),
        ("agent resume a --env NOT_SET", "NOT_SET"),
        ("agent logs a --lines 100001", "--lines"),
        ("invite --expires 31d", "30d"),
        ("run wakes r --add 1000001", "--add"),
        ("run wakes r --pause --resume", "not both"),
        ("send --run r --to a --confirm t", "--direct"),
        ("run finish r --confirm --archive=", "empty"),
    ],
)
def test_wrong_usage_exits_2_in_both_forms(idle, line, words):
    plain, document = idle.runbus(*line.split()), idle.runbus(*line.split(), "--json")
    assert (plain.status, plain.out, document.status, document.code) == (2, "", 2, "usage")
    assert words in plain.err
    assert words in document.json["error"]["message"]


def test_a_launched_agent_is_pointed_to_its_own_tool(hub, run):
    environment = hub.puppet(run).env | {"RUNBUS_STATE_DIR": str(hub.state)}
    refused = run_command([BIN / "runbus", "run", "create", "mine"], environment)
    assert refused.status == 1
    assert "runbus-agent" in refused.err
    assert [each.name for each in hub.client.runs()] == [run]


def test_every_command_takes_json_and_is_explained():
    commands = list(every_command())
    assert len(commands) > 30
    for command in commands:
        assert command.help, command
        assert any("--json" in option.opts for option in command.params), command


def test_help_is_grouped_and_the_module_runs_too(idle):
    helped = run_command([sys.executable, "-m", "runbus.cli", "--help"], idle.env).out
    assert helped.index("Talk to them:") < helped.index("  reply ") < helped.index("Examples:")
    assert idle.runbus("help", "run", "create").out == idle.runbus("run", "create", "--help").out != ""
    assert idle.runbus("--version", "--json").ok == {"version": version("runbus")}


def test_everyday_commands_load_neither_the_server_nor_a_heavy_library(hub, run):
    heavy = {"rich", "markdown_it", "pygments", "tomllib", "asyncio", "subprocess", "asyncssh", "websockets"}
    heavy |= {"runbus.store", "runbus.actors", "runbus.transport"}
    for words in ("send --to operator Hello", "status", "agent list", "inbox", "log", "digest", "run list"):
        done = hub.runbus(*words.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
        loaded = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
        assert done.status == 0 and "runbus.client.http" in loaded, done.err
        assert not loaded & heavy, words


def test_ctrl_c_and_a_closed_pipe_end_quietly(hub, run):
    def stream():
        command = [BIN / "runbus", "events", "--after", "0", "--json"]
        process = subprocess.Popen(command, env=hub.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert process.stdout.readline()
        return process

    with stream() as interrupted:
        interrupted.send_signal(signal.SIGINT)
        assert (interrupted.wait(), interrupted.stderr.read()) == (130, b"")
    with stream() as unheard:
        unheard.stdout.close()
        hub.client.create_run("more")
        assert (unheard.wait(), unheard.stderr.read()) == (141, b"")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("runbus run list >/dev/full", 1, "output cannot be written"),
        ("runbus run list --json >/dev/full", 1, "output cannot be written"),
        ("runbus log --run $RUN --jsonl >/dev/full", 1, "output cannot be written"),
        ("runbus completion bash >/dev/full", 1, "output cannot be written"),
        ("runbus-agent join --run $RUN >/dev/full", 1, "output cannot be written"),
        ("runbus-agent join --run $RUN && runbus-agent send --to operator - <&-", 1, "empty"),
        ("RUNBUS_URL='http://[x' RUNBUS_TOKEN=t runbus status", 1, "is not a URL"),
        ("runbus status >&-", 0, ""),
        ("runbus run finish $RUN <&-", 1, "Add --confirm"),
        ("runbus send --run $RUN --to operator - <&-", 1, "empty"),
        ("rmdir $PWD; runbus launch --run $RUN --node local true", 1, "current folder"),
        ("rmdir $PWD; runbus bus-verify export", 1, "current folder"),
    ],
)
def test_a_full_disk_a_closed_stream_or_a_deleted_folder_is_no_crash(
    shared, room, tmp_path, line, status, words
):
    shared.client.send(note("t", "operator"), room)
    done = run_command(["sh", "-c", line], shared.env | {"RUN": room}, cwd=tmp_path)
    assert (done.status, "Traceback" in done.err) == (status, False)
    assert words in done.err


def test_doctor_fails_and_status_warns_when_a_node_is_down(hub, tmp_path):
    with Sshd(tmp_path / "sshd") as sshd:
        hub.add_node("far", sshd)
        assert any(check["name"].startswith("far") for check in hub.runbus("doctor", "--json").ok)
    until(lambda: hub.node("far").state == "unreachable")
    checked = hub.runbus("doctor")
    assert checked.status == 1
    assert any(line.split()[:2] == ["failed", "far:"] for line in checked.out.splitlines())
    assert "far" in hub.runbus("status").out.partition("Needs attention")[2]


def test_a_token_is_printed_alone_works_and_can_be_revoked(hub):
    secret = hub.runbus("token", "create", "ada", "--scope", "admin").out.strip()
    remote = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": secret}
    assert hub.runbus("run", "create", "hers", "--json", env=remote).ok["state"] == "open"
    listed = hub.runbus("token", "list").out
    assert "ada" in listed
    assert secret not in listed
    assert hub.runbus("token", "revoke", "ada", "--json").ok[0]["revoked"]
    assert "$RUNBUS_TOKEN is unknown to the hub, or revoked" in hub.runbus("run", "list", env=remote).err
    assert "$RUNBUS_TOKEN is not set" in hub.runbus("run", "list", env={"RUNBUS_URL": hub.url}).err
    assert any({"ada", "run.create"} <= set(line.split()) for line in hub.runbus("audit").out.splitlines())
