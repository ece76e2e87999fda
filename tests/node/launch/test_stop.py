"""A stop ends the agent's processes and nobody else's, whatever has become of the node's disk."""

import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from runbus.node.launch import attempts, process_table, processes
from runbus.rules.link.launches import Start, Stop
from support.processes import in_own_namespaces, is_running, written
from support.programs import need
from support.sshd import LOOPBACK, Sshd
from support.waiting import until


@pytest.fixture
def short():
    """A private folder whose path is short enough for sockets."""
    with tempfile.TemporaryDirectory(prefix="s-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def as_user(node, *command):
    return subprocess.check_output(command, env=node.env, stdin=subprocess.DEVNULL, text=True, timeout=30)


def test_the_agents_tmux_sessions_end_and_the_users_go_on(node, helper):
    tmux = need("tmux")
    record = node.record("sh", "-c", "tmux new -dPF '#{pane_pid}' 'sleep 600' >pane; exec sleep 600")
    helper.call(Start(record, 1))
    agents = int(written(node.home / "pane"))
    report = f"echo x$RUNBUS_AGENT >{node.home}/seen; exec sleep 600"
    users = int(as_user(node, tmux, "new", "-dPF", "#{pane_pid}", report))
    try:
        assert written(node.home / "seen") == "x\n"
        helper.call(Stop(record))
        assert (is_running(agents), is_running(users)) == (False, True)
    finally:
        subprocess.run([tmux, "kill-server"], env=node.env)


def test_the_users_own_tmux_server_is_spared_even_if_the_agent_started_it(node, helper):
    tmux = need("tmux")
    script = f"TMUX_TMPDIR={node.env['TMUX_TMPDIR']} tmux new -d 'sleep 600'; echo >made; exec sleep 600"
    record = node.record("sh", "-c", script)
    helper.call(Start(record, 1))
    written(node.home / "made")
    users = int(as_user(node, tmux, "new", "-dPF", "#{pane_pid}", "sleep 600"))
    try:
        helper.call(Stop(record))
        assert is_running(users)
    finally:
        subprocess.run([tmux, "kill-server"], env=node.env)


def test_a_shared_ssh_connection_outlasts_the_agent_that_opened_it(node, helper, tmp_path, short):
    with Sshd(tmp_path / "sshd") as sshd:
        (node.home / "known").write_text(f"[{LOOPBACK}]:{sshd.port} {sshd.public_key}\n")
        (config := node.home / "config").write_text(f"""
            Host far
              ProxyJump jump
              ControlMaster auto
              ControlPath {short}/far
              ControlPersist 120
            Host *
              HostName {LOOPBACK}
              Port {sshd.port}
              IdentityFile {sshd.identity}
              UserKnownHostsFile {node.home}/known
              BatchMode yes
        """)
        record = node.record("sh", "-c", "ssh -F config far true; echo $? >opened; exec sleep 600")
        helper.call(Start(record, 1))
        assert written(node.home / "opened") == "0\n"
        command = [need("ssh"), "-F", config, "far", "echo in; cat"]
        with subprocess.Popen(command, env=node.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as users:
            assert users.stdout.readline() == b"in\n"
            helper.call(Stop(record))
            assert users.communicate(b"still here", 30)[0] == b"still here"
        as_user(node, "ssh", "-F", config, "-O", "exit", "far")


def test_the_accounts_credential_cache_outlasts_the_agent_that_started_it(node, helper, short):
    cache = [need("git"), "credential-cache", "--socket", f"{short}/socket"]
    fields = "protocol=https\nhost=example.org\n"
    script = f"printf '{fields}username=u\npassword=p\n' | {' '.join(cache)} store; echo >made; sleep 600"
    record = node.record("sh", "-c", script)
    helper.call(Start(record, 1))
    written(node.home / "made")
    try:
        helper.call(Stop(record))
        assert "password=p" in subprocess.check_output([*cache, "get"], input=fields, env=node.env, text=True)
    finally:
        as_user(node, *cache, "exit")


def test_the_accounts_gpg_agent_outlasts_the_agent_that_started_it(node, helper, short):
    ask = [need("gpg-connect-agent"), "--homedir", str(short)]
    record = node.record("sh", "-c", f"{' '.join(ask)} 'getinfo pid' /bye >answer; exec sleep 600")
    helper.call(Start(record, 1))
    daemon = int(written(node.home / "answer").split()[1])
    try:
        helper.call(Stop(record))
        assert is_running(daemon)
    finally:
        as_user(node, *ask, "killagent", "/bye")


def test_an_agent_is_stopped_although_its_nodes_folder_was_deleted(node, helper, headless):
    script = "(setsid sh -c 'echo $$ >daemon; exec sleep 600' &); echo $$ >main; exec env -i sleep 600"
    record = node.record("sh", "-c", script, headless=headless)
    helper.call(Start(record, 1))
    pids = [int(written(node.home / name)) for name in ("daemon", "main")]
    attempt = attempts.latest(node.launch())
    helper.close()
    shutil.rmtree(node.folder)
    node.connect().call(Stop(record))
    assert not any(map(is_running, [*pids, attempt.pid]))
    assert not (attempt.socket and os.path.exists(attempt.socket))


@pytest.mark.parametrize("filling", ["cat /dev/zero >fill", "i=0; while true >$i; do i=$((i+1)); done"])
def test_an_agent_is_stopped_on_a_disk_with_no_room_for_data_or_for_a_file(node, filling):
    node.folder.mkdir()
    helper = node.connect(in_own_namespaces('mount -t tmpfs -o size=1m,nr_inodes=99 none "$1"', node.folder))
    record = node.record("sh", "-c", f'(cd "$0"; {filling}); echo $$ >main; exec sleep 600', str(node.folder))
    helper.call(Start(record, 1))
    pid = int(written(node.home / "main"))
    assert helper.call(Stop(record)).state == "exited"
    assert not is_running(pid)
    until(lambda: helper.exchange().process.state == "exited")


def test_stops_share_a_scan_of_the_processes_but_never_one_that_began_before_they_asked(monkeypatch):
    scanner, lock, asked, scans = processes._Scanner(), threading.Lock(), [], []

    class WatchedLock:
        def __enter__(self):
            asked.append(True)
            lock.acquire()

        def __exit__(self, *_):
            lock.release()

    def held_listing():
        scans.append(True)
        until(lambda: len(asked) == 4)
        return process_table.listing(os.getpid())

    monkeypatch.setattr(scanner, "_lock", WatchedLock())
    monkeypatch.setattr(processes, "listing", held_listing)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(scanner.scan)
        until(lambda: scans)
        later = [each.result() for each in [pool.submit(scanner.scan) for _ in range(3)]]
    assert len(scans) == 2 and [entry.pid for entry in later[0]] == [os.getpid()]
    assert later[0] is later[1] is later[2] is not first.result()
