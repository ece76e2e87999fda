"""What differs by platform is in `rules/platform`, and its macOS side runs. `make test-mac` runs more."""

import os
import plistlib
import re
import shlex
import sys
from pathlib import Path

import pytest

from runbus.cli.local import launchd
from runbus.rules.link.launches import Start, Stop
from runbus.rules.platform import processes
from support.hub import BIN, refused, run_command
from support.mac import on_a_mac
from support.piped_helper import running_node
from support.processes import is_running, written
from support.programs import PACKAGES, ROOT, need
from support.waiting import until

ASKS = re.compile(
    r"""["']/(proc|sys)\b|\bsys\.platform|\.sysname|platform\.(system|mac_ver)\(
    |IS_(MAC|LINUX)|\["ps"|/bin/ps
    |os\.(fsync|fdatasync|O_PATH|O_TMPFILE|posix_f|pidfd|eventfd|memfd|pipe2|waitid|sched_|[a-z]+xattr)
    |getattr\((os|fcntl|select|socket),|F_FULLFSYNC|SO_PEERCRED|inotify|prctl|epoll|kqueue""",
    re.VERBOSE,
)


def python_on_a_mac(code, *arguments):
    done = run_command([*on_a_mac(), sys.executable, "-c", code, *arguments], {"PATH": os.environ["PATH"]})
    assert done.status == 0, done.err
    return done.out


def test_nothing_else_asks_which_system_it_is():
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    asking = {str(path.relative_to(ROOT)) for path in paths if ASKS.search(path.read_text())}
    # The first stage runs on a node before any other file is there.
    assert {it for it in asking if not it.startswith("rules/platform/")} == {"transport/ssh/first_stage.py"}


def test_a_real_ps_lists_this_process_as_proc_does():
    need("ps")
    me = (os.getpid(), os.getppid(), os.getpgrp())
    assert me in [each[:3] for each in processes._from_ps(None)]
    assert [each[:3] for each in processes._from_ps(os.getpid())] == [me]
    assert [*processes._from_ps(2**22 - 1)] == []


def test_the_imitation_lets_runbus_read_nothing_in_proc():
    with pytest.raises(AssertionError, match="macOS has no /proc/self/stat"):
        python_on_a_mac("from runbus.node.disk import read; read('/proc/self/stat')")


def test_a_stop_on_a_mac_finds_an_orphan_and_spares_a_shared_connection(tmp_path_factory):
    script = """
        (setsid sh -c 'echo $$ >orphan; exec sleep 600' &)
        (setsid bash -c 'echo $$ >master; exec -a "ssh: /a/socket [mux]" sleep 600' |
            setsid sh -c 'echo $$ >proxy; exec sleep 600' &)
        exec sleep 600"""
    with running_node(tmp_path_factory.mktemp("n"), need("python3.9")) as node:
        helper, record = node.connect(on_a_mac()), node.record("sh", "-c", script)
        helper.call(Start(record, 1))
        pids = [int(written(node.home / name)) for name in ("orphan", "master", "proxy")]
        try:
            until(lambda: next(processes.processes(pids[1])).command.startswith("ssh: "))
            assert helper.call(Stop(record)).state == "exited"
            assert [*map(is_running, pids)] == [False, True, True]
        finally:
            for pid in filter(is_running, pids):
                os.kill(pid, 9)


def test_a_mac_empties_the_drives_cache_for_a_file_and_then_its_folder(tmp_path):
    code = """
import sys
from runbus.node.disk import publish
sys.addaudithook(lambda event, what: event == "mac.full_sync" and print(*what))
publish(sys.argv[1], sys.argv[1] + "/mail", b"text")"""
    synced = python_on_a_mac(code, tmp_path).split()
    assert synced == [str(each.stat().st_ino) for each in (tmp_path / "mail", tmp_path)]


def test_a_mac_knows_a_runtime_whose_path_has_a_space(tmp_path):
    (gemini := tmp_path / "Application Support/gemini").parent.mkdir()
    gemini.symlink_to("/bin/sh")
    code = "from runbus.agent.identity.session import *; print(calling_session('gemini').process.command[0])"
    command = [*on_a_mac(), gemini, "-c", '"$@"; exit', "sh", sys.executable, "-c", code]
    assert run_command(command, {"PATH": os.environ["PATH"]}).out == f"{gemini}\n"


def test_a_mac_tells_its_filesystem_and_its_own_listener():
    code = """
import socket
from runbus.rules.platform import machine, processes
with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as bound:
    bound.bind(("127.0.0.1", 0))
    print(*(processes.is_own_listener(each.getsockname()[1]) for each in (listening, bound)))
print(machine.filesystem("/dev/pts"), all(machine.identity()[:2]))"""
    assert python_on_a_mac(code).split() == ["True", "False", "devpts", "True"]


def test_refusals_on_a_mac_give_its_remedies(tmp_path):
    code = """
import asyncio, errno, pathlib, sys
import asyncssh
from support.sshd import Sshd, make_key
from runbus.actors.link import Route
from runbus.rules.refusal import Refusal
from runbus.transport.ssh.dialer import SshDialer

def dial():
    try:
        asyncio.run(SshDialer().dial(route))
    except Refusal as refusal:
        print(refusal.document())

async def blocked(*_, **__):
    raise OSError(errno.EHOSTUNREACH, "No route to host")

with Sshd(sys.argv[1]) as sshd:
    make_key(sshd.identity, passphrase="in the Keychain")
    (config := sshd.folder / "ssh_config").write_text("IdentitiesOnly yes\\nIdentityAgent none\\n")
    pins = {"": sshd.public_key}
    route = Route(target=sshd.target, identity=str(sshd.identity), pins=pins, ssh_config=str(config))
    dial()
    asyncssh.connect = blocked
    dial()"""
    need("sshd")
    code = f"import sys; sys.path.append({str(ROOT / 'tests')!r}){code}"
    locked, blocked = python_on_a_mac(code, tmp_path).splitlines()
    assert "ssh-add --apple-load-keychain" in locked and "Local Network" in blocked


def test_launchd_gets_one_job_that_spares_agents(tmp_path):
    state = tmp_path / "a <state> & é"
    env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "RUNBUS_STATE_DIR": str(state)}

    def service(*words):
        return run_command([*on_a_mac(), BIN / "runbus", "service", *words, "--json"], env)

    installed = service("install").ok
    agent = tmp_path / "Library/LaunchAgents/runbus.plist"
    assert shlex.split(installed["next"][-1]) == ["launchctl", "bootstrap", f"gui/{os.getuid()}", str(agent)]
    job = plistlib.loads(agent.read_bytes())
    assert job["AbandonProcessGroup"] and job["RunAtLoad"] and job["KeepAlive"] == {"SuccessfulExit": False}
    assert job["EnvironmentVariables"]["RUNBUS_STATE_DIR"] == str(state) and "UserName" not in job
    assert "foreground" in run_command([*job["ProgramArguments"], "--help"], env).out
    assert service("install", "--daemon").code == "bad-unit"
    assert service("uninstall").ok and not agent.exists()

    daemon = Path(service("install", "--daemon").ok["unit"])
    assert plistlib.loads(daemon.read_bytes()).keys() - job.keys() == {"UserName"}
    assert "sudo rm /Library/LaunchDaemons/runbus.plist" in service("uninstall").ok["next"]

    agent.write_bytes(plistlib.dumps({"Label": "someone else's"}))
    assert service("install").code == "bad-unit" and b"someone" in agent.read_bytes()
    assert refused(launchd.unit_text, "python", "/\udcff", "/bin").code == "bad-unit"
