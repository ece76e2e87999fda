"""Joining, and which identity a caller gets."""

import json
import os
import select
import signal
import socket
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from runbus.rules.joining import NewInvite
from support.hub import Hub, note, run_command
from support.joined import TOOL, Shell, invited, local_shell
from support.sshd import Relay
from support.waiting import until


@pytest.fixture
def shell(shared, tmp_path):
    return local_shell(shared, tmp_path)


@contextmanager
def suspended(hub):
    hub.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        hub.process.send_signal(signal.SIGCONT)


def members(hub, run):
    return [each.name for each in hub.client.agents(run) if each.state != "left"]


def test_the_controllers_account_joins_with_no_arguments_and_keeps_a_private_file(hub, tmp_path):
    shell = local_shell(hub, tmp_path)
    assert shell("inbox").code == "no-identity" and "# runbus" in shell.text("prompt").out
    me = shell("join").ok
    assert me["run"] == "general" and shell("join", "--purpose", "tests").ok == me == shell("whoami").ok
    assert shell("profile").ok == {
        "purpose": "tests",
        "model": None,
        "project": "work",
        "machine": os.uname().nodename,
    }
    (path,) = shell.identity_files()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert [each.name for each in shell.workspace.iterdir()] == [".git"]

    waiting = shell.start("wait", "--json")
    until(lambda: psutil.Process(waiting.pid).net_connections("unix"))
    assert shell("inbox").ok == []
    hub.kill()
    assert (shell("inbox").status, shell("wait").status) == (3, 3)
    assert me["name"] in shell.text("notice").out
    hub.start()
    sent = hub.client.send(note("back", me["name"]), "general")
    assert json.loads(waiting.communicate(timeout=60)[0])[0]["id"] == sent.id

    # On the owner's socket too, it has only its token's authority.
    hub.client.revoke_agent(me["name"])
    assert shell("agents").code == "unauthenticated"
    assert shell("join").ok["name"] != me["name"]


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "RUNBUS_AGENT_FILE"])
def test_three_windows_in_one_repository_get_three_identities(variable, shell, room, tmp_path):
    windows = [shell.beside(**{variable: f"{tmp_path}/window-{number}"}) for number in range(3)]
    names = [window("join", "--run", room).ok["name"] for window in windows]
    assert len(set(names)) == 3 and [window("whoami").ok["name"] for window in windows] == names
    assert shell("whoami").code == "no-identity"
    assert shell.beside(**{variable: f"{tmp_path}/fourth"})("whoami").code == "no-identity"


def test_when_several_fit_they_are_listed_and_any_can_be_chosen(shell, room):
    first = shell("join", "--run", room, "--label", "one").ok["name"]
    (shell.workspace / "src").mkdir()
    assert shell("join", cwd=shell.workspace / "src").ok["name"] == first
    second = shell("join", "--run", room, "--label", "two").ok["name"]
    for verb in ("inbox", "join", "leave"):
        error = shell(verb).json["error"]
        assert (
            error["code"] == "ambiguous-identity" and first in error["message"] and second in error["message"]
        )
    assert shell("whoami", "--as", "two").ok["name"] == second
    assert shell.beside(RUNBUS_AGENT=first)("whoami").ok["name"] == first
    assert shell("whoami", "--as", "three").code == "no-identity"

    # A new session is told of them, and can take one over without destroying its own.
    session = shell.beside(CODEX_THREAD_ID="t")
    assert first in session("inbox").json["error"]["message"]
    own = session("join", "--run", room).ok["name"]
    assert session("join", "--as", first).ok["name"] == session("whoami").ok["name"] == first
    assert session("whoami", "--as", own).ok["name"] == own


WINDOW = """
import json, os, subprocess, sys
os.makedirs(os.path.expanduser("~/.claude/sessions"), exist_ok=True)
for step in sys.argv[2:]:
    session, inherited, *words = step.split()
    with open(os.path.expanduser(f"~/.claude/sessions/{os.getpid()}.json"), "w") as file:
        json.dump({"sessionId": session}, file)
    subprocess.run([sys.argv[1], *words, "--json"], env={**os.environ, "CLAUDE_CODE_SESSION_ID": inherited})
"""


def test_a_claude_window_keeps_its_identity_through_clear_and_resume(shell, room):
    def window(*steps):
        done = run_command([sys.executable, "-c", WINDOW, TOOL, *steps], shell.env, cwd=shell.workspace)
        return [json.loads(line).get("name") for line in done.out.splitlines()]

    # After /clear, the shell has the new id and the MCP server still has the old one.
    joined, *later = window(f"a a join --run {room}", "b b whoami", "c a whoami")
    assert later == [joined, joined] == window("b b whoami") + window("c c whoami")
    assert window("d d whoami") == [None]


def test_joins_at_once_give_one_identity(shell, shared, room):
    with ThreadPoolExecutor(4) as pool:
        names = set(pool.map(lambda _: shell("join", "--run", room).ok["name"], range(4)))
    assert list(names) == members(shared, room)


def test_a_join_whose_reply_was_lost_is_finished_by_the_next(shared, room, tmp_path):
    shell, invite = Shell(tmp_path, CODEX_THREAD_ID="t"), shared.client.invite(NewInvite(room)).invite
    with Relay(int(shared.url.rpartition(":")[2])) as relay:
        words = ["join", "--hub", f"http://127.0.0.1:{relay.port}", "--invite", invite]
        with suspended(shared), shell.start(*words) as joining:
            until(lambda: relay.passed["up"])
            relay.freeze("down")
            shared.process.send_signal(signal.SIGCONT)
            until(lambda: relay.lost["down"])
            joining.kill()
        relay.cut()
        (name,) = members(shared, room)
        assert shell(*words, "--purpose", "changed").ok["name"] == shell(*words).ok["name"] == name
    assert members(shared, room) == [name]


def test_leaving_moving_and_rekeying_keep_the_name(shared, room, tmp_path):
    me, other = invited(shared, room, tmp_path), shared.client.create_run(f"{room}-2").name
    shared.client.send(note("unread", me.name), room)
    move = ["join", "--hub", shared.url, "--invite", shared.client.invite(NewInvite(other)).invite]
    assert me("leave").code == me(*move).code == "unread-mail"
    assert me(*move, "--cancel-unread").ok["run"] == other and members(shared, other) == [me.name]

    shared.client.revoke_agent(me.name)
    assert me("inbox").code == "unauthenticated"
    assert me("join", "--invite", shared.client.invite(NewInvite(room, me.name)).invite).ok["name"] == me.name
    assert me("leave").ok["run"] is None and me.text("notice").out == ""
    assert me("join").code == "bad-invite"


def test_a_token_stays_with_the_hub_that_issued_it(shell, shared, room, tmp_path):
    name = shell("join", "--run", room).ok["name"]
    assert (
        shell("join", "--hub", shared.url, "--invite", shared.client.invite(NewInvite(room)).invite).ok[
            "name"
        ]
        == name
    )
    with Hub(tmp_path / "other") as other:
        words = ["join", "--hub", other.url, "--invite", other.client.invite().invite]
        assert shell(*words).code == "other-hub"
        assert shell("leave").status == 0 and shell(*words).ok["name"] == members(other, "general")[0]


def test_neither_an_invite_nor_a_token_goes_over_plain_http_beyond_loopback(shared, room, tmp_path):
    me = invited(shared, room, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # No loopback address, yet a tool that dialled it would reach only this listener.
        url = f"http://0.0.0.0:{listener.getsockname()[1]}"
        assert Shell(tmp_path)("join", "--hub", url, "--invite", "invite_secret").code == "insecure"
        (file,) = me.identity_files()
        file.write_text(json.dumps(json.loads(file.read_text()) | {"hub": url}))
        assert me("inbox").code == me("send", "--to", "operator", "t").code == "insecure"
        assert not select.select([listener], [], [], 0)[0]


def test_no_output_holds_the_token(shared, room, tmp_path):
    shell, invite = Shell(tmp_path), shared.client.invite(NewInvite(room)).invite
    results = [shell("join", "--hub", shared.url, "--invite", invite)]
    shell.name = results[0].ok["name"]
    call = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "join"}}'
    for words in (
        "join",
        "join --invite wrong",
        "whoami",
        "whoami --as x",
        "profile",
        "agents",
        "notice",
        "mcp",
        "leave",
    ):
        results += [run(*words.split(), input=call) for run in (shell, shell.text)]
    assert all(each.out + each.err for each in results)
    assert not any(shell.token[-20:] in each.out + each.err for each in results)


def test_unsafe_or_damaged_identity_files_are_refused_and_left_alone(shell, shared, room, tmp_path):
    assert shell.beside(RUNBUS_AGENT_FILE="me.json")("join", "--run", room).code == "unsafe-folder"
    (tmp_path / "notes").write_text("my notes")
    assert shell.beside(RUNBUS_AGENT_FILE=f"{tmp_path}/notes")("join", "--run", room).code == "damaged"
    assert (tmp_path / "notes").read_text() == "my notes" and members(shared, room) == []

    assert shell("join", "--run", room).status == 0
    shell.identity_files()[0].parent.chmod(0o755)
    assert shell("inbox").code == "unsafe-folder"


def test_a_notice_exits_0_whatever_is_wrong(shell, shared, room):
    for hook in ("", "not json", "[]", '{"session_id": 7, "hook_event_name": {}}'):
        done = shell.text("notice", "--format", "claude", input=hook)
        assert (done.status, done.out, done.err) == (0, "", "")
    name = shell.beside(CODEX_THREAD_ID="t")("join", "--run", room).ok["name"]
    with suspended(shared):
        hook = '{"session_id": "t", "hook_event_name": "SessionStart", "source": "compact"}'
        said = shell.text("notice", "--format", "codex", input=hook).ok["hookSpecificOutput"]
    assert said["hookEventName"] == "SessionStart" and name in said["additionalContext"]


def test_a_send_imports_nothing_slow(shared, room, tmp_path):
    me = invited(shared, room, tmp_path)
    command = [sys.executable, "-X", "importtime", TOOL, "send", "--to", "operator", "t"]
    done = run_command(command, me.env, cwd=me.workspace)
    loaded = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert "Sent" in done.out and "runbus.agent.mailbox.quick_channel" in loaded
    assert not loaded & {"http.client", "ssl", "socket", "subprocess", "hashlib", "platformdirs", "shutil"}
    assert "locale" not in loaded


def test_the_garbage_collector_is_on_again_once_the_tool_has_loaded():
    code = "import gc; from runbus.cli.agent.main import main; print(main(), gc.isenabled())"
    assert run_command([sys.executable, "-c", code], {}).out.split() == ["2", "True"]
