import asyncio
import os
import re
import shlex
import socket
import subprocess
import sys

import pytest

from runbus.actors.link import Route
from runbus.rules.link.checks import Diagnose
from runbus.transport.ssh.connect import HANDSHAKES
from runbus.transport.ssh.hops import plan
from runbus.transport.ssh.target import Target
from support.hub import refused
from support.programs import need
from support.sshd import Operator, Relay, make_key

NETCAT = """
import os, socket, sys, threading
peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
def up():
    while data := os.read(0, 65536):
        peer.sendall(data)
    os._exit(0)
threading.Thread(target=up, daemon=True).start()
while data := peer.recv(65536):
    os.write(1, data)
    os.write(2, b"chatter")
"""
FDPASS = """
import socket, sys
peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
socket.send_fds(socket.socket(fileno=1), [b"\\0"], [peer.fileno()])
"""


def alias(name, server, *more):
    settings = ("HostName 127.0.0.1", f"Port {server.port}", f"IdentityFile {server.identity}", *more)
    return "\n".join((f"Host {name}", *settings))


async def test_include_match_and_nested_jumps_are_followed(desk):
    server = desk.sshd()
    third = desk.sshd(f"PermitOpen 127.0.0.1:{server.port}")
    second = desk.sshd(f"PermitOpen 127.0.0.1:{third.port}")
    first = desk.sshd(f"PermitOpen 127.0.0.1:{second.port}")
    desk.write(
        "gates", alias("first", first), alias("second", second, "ProxyJump first"), alias("third", third)
    )
    desk.write(
        "config",
        "Include gates",
        "Match originalhost gpu exec true\nHostName 127.0.0.1\nProxyJump second,%r@third",
        f"Match final originalhost gpu\nPort {server.port}\nIdentityFile {server.identity}",
    )
    link = await desk.dial(Route("gpu"), Operator(*["yes"] * 4))
    hops = {"first": first, "second": second, "third": third, "": server}
    assert link.pins == {name: hop.public_key for name, hop in hops.items()}
    assert (await desk.dial(Route("gpu", pins=link.pins))).fingerprint == server.fingerprint


async def test_a_named_config_replaces_the_users(desk):
    server = desk.sshd()
    desk.write("config", "Port nonsense")
    desk.write("lab", alias("gpu", server))
    link = await desk.dial(Route("gpu", ssh_config="~/.ssh/lab"), Operator("yes"))
    assert link.fingerprint == server.fingerprint


async def test_a_proxy_command_gets_the_users_shell_and_may_write_to_stderr(desk, monkeypatch):
    monkeypatch.setenv("SHELL", need("bash"))
    server = desk.sshd()
    desk.write("netcat.py", NETCAT)
    command = f"ProxyCommand {shlex.quote(sys.executable)} ~/.ssh/netcat.py $[%p + {server.port - 1}]"
    desk.write("config", command, "ProxyJump loses-to-the-first")
    assert (await desk.dial(desk.route(server, target="127.0.0.1:1"))).fingerprint == server.fingerprint


@pytest.mark.parametrize(
    "line",
    [
        "ServerAliveCountMax 0",
        "Include ~no-such-user/config",
        "ConnectTimeout none",
        "ConnectTimeout 0",
        "Match host=127.0.0.1\nMatch host=other\nUser nobody",
        "# Zo\xeb",
        "Host 127.0.0.1,other\nUser nobody",
        "KexAlgorithms sntrup761x25519-sha512@openssh.com,curve25519-sha256",
        "PubkeyAuthentication unbound",
        "PubkeyAcceptedAlgorithms +ssh-rsa\nCASignatureAlgorithms -rsa*\nMACs umac-64@openssh.com",
        "AddressFamily inet\nBindAddress 127.0.0.1\nRekeyLimit 1G 1h\nPreferredAuthentications publickey",
        "ProxyUseFdpass yes\nProxyCommand PYTHON ~/.ssh/fdpass.py %p",
        "RemoteCommand exec ${REMOTE_SHELL:-sh} -l",
        "ProxyCommand ${NO_SUCH_VARIABLE:-PYTHON} ~/.ssh/netcat.py %p",
    ],
)
async def test_what_ssh_takes_in_a_config_is_taken(desk, line):
    server = desk.sshd()
    desk.write("netcat.py", NETCAT)
    desk.write("fdpass.py", FDPASS)
    (desk.ssh / "config").write_text(line.replace("PYTHON", sys.executable), "latin-1")
    subprocess.run([need("ssh"), "-GF", desk.ssh / "config", "127.0.0.1"], check=True, capture_output=True)
    assert (await desk.dial(desk.route(server))).fingerprint == server.fingerprint


@pytest.mark.parametrize(
    ("config", "port"),
    [("Port ssh", 22), ("Host BOX\nPort 1\nHost box\nPort 2", 2), ("NewerKeyword x\nPort 3", 3)],
)
async def test_a_host_gets_the_port_that_ssh_gives_it(desk, config, port):
    desk.write("config", config)
    assert [hop.port for hop in plan(Route("box"), Target("box"))] == [port]


@pytest.mark.parametrize("condition", ["localnetwork 127.0.0.0/8", "version OpenSSH_*"])
async def test_a_condition_holds_if_the_installed_ssh_knows_it_and_is_named_if_not(desk, condition):
    desk.write("config", "", f"Match {condition}", "Port 5")
    if subprocess.run([need("ssh"), "-GF", desk.ssh / "config", "box"], capture_output=True).returncode:
        assert "config line 2" in refused(plan, Route("box"), Target("box")).message
    else:
        assert plan(Route("box"), Target("box"))[0].port == 5


async def test_tokens_in_a_path_mean_what_they_mean_to_ssh(desk, monkeypatch):
    monkeypatch.setenv("LAB", "lab")
    path = "/%%-%C-%h-%i-%k-%L-%l-%n-%p-%r-%u-${LAB}"
    desk.write("config", "HostName Real", "User ada", f"IdentityFile {path}", f"ControlPath {path}")
    (hop,) = plan(Route("box"), Target("box", port=5))
    assert hop.config.paths("IdentityFile", []) == [hop.config.get("ControlPath")]  # which ssh expands


async def test_a_jump_host_that_is_an_address_keeps_the_name_of_its_pin(desk):
    desk.write("config", "Host box", "ProxyJump ada@[::1]:3,127.0.0.1:4")
    assert [hop.pin for hop in plan(Route("box"), Target("box"))] == ["[::1]:3", "127.0.0.1:4", ""]


async def test_files_under_another_home_are_never_read(desk):
    desk.write("config", 'UserKnownHostsFile ~/.ssh/lab "/old hosts"')
    (hop,) = plan(Route("box"), Target("box"))
    assert hop.config.paths("UserKnownHostsFile", []) == [str(desk.ssh / "lab"), "/old hosts"]


async def test_a_config_needs_ssh_and_no_config_does_not(desk, monkeypatch):
    monkeypatch.setenv("PATH", str(desk.home))
    assert plan(Route("box", ssh_config=os.devnull), Target("box"))[0].port == 22
    desk.write("config", "Port 5")
    assert "OpenSSH" in refused(plan, Route("box"), Target("box")).message


async def test_variables_that_a_config_sets_or_sends_reach_the_node(desk, monkeypatch):
    server = desk.sshd("AcceptEnv LAB_*", 'ForceCommand env > "$HOME/seen"; exec $SSH_ORIGINAL_COMMAND')
    monkeypatch.setenv("LAB_SENT", "1")
    desk.write("config", 'SetEnv "LAB_SET=a b"', "SendEnv LAB_S*")
    await desk.dial(desk.route(server))
    assert {"LAB_SET=a b", "LAB_SENT=1"} <= set((server.home / "seen").read_text().splitlines())


async def test_a_key_exchange_that_only_ssh_has_is_named_by_its_line_or_as_the_servers(desk):
    only = "KexAlgorithms sntrup761x25519-sha512@openssh.com"
    route = desk.route(desk.sshd(only))
    assert "sshd_config" in (await desk.refusal(route)).message
    desk.write("config", "Include lab")
    desk.write("lab", "Host other", "KexAlgorithms curve25519-sha256", "Host *", only)
    refusal = await desk.refusal(route)
    assert refusal.code == "invalid" and f"({desk.ssh}/lab line 4)" in refusal.message


async def test_an_rsa_host_key_below_the_required_size_is_refused(desk):
    key = make_key(desk.folder / "rsa", "ssh-rsa").export_public_key().decode()
    route = desk.route(desk.sshd(f"HostKey {desk.folder}/rsa"), pins={"": key})
    await desk.dial(route)
    desk.write("config", "RequiredRSASize 4096")
    assert "cannot be used" in (await desk.refusal(route)).message


async def test_a_refused_login_names_the_line_that_ssh_may_have_used(desk):
    desk.write("config", "", "ControlPath ~/.ssh/master-%C")
    refusal = await desk.refusal(desk.route(desk.sshd(), identity=None))
    assert refusal.code == "needs-login" and f"ControlPath ({desk.ssh}/config line 2)" in refusal.message


@pytest.mark.parametrize("passes", ["yes", "no"])
async def test_a_failing_proxy_command_is_quoted(desk, passes):
    desk.write("config", "ProxyCommand echo token expired >&2", f"ProxyUseFdpass {passes}")
    refusal = await desk.refusal(Route("127.0.0.1:1"), Operator())
    assert refusal.code == "node-unreachable" and "token expired" in refusal.message


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        ("", {"identity": "~/absent"}, "--identity"),
        ("", {"ssh_config": "~/absent"}, "--ssh-config"),
        ("Port nonsense", {}, "line 1"),
        ("ProxyJump 127.0.0.1:1", {}, "loop"),
        ("Host 127.0.0.1\nProxyJump a\nHost a\nProxyJump 127.0.0.1:1", {}, "loops"),
    ],
)
async def test_unusable_settings_are_named(desk, config, options, cause):
    desk.write("config", config)
    refusal = await desk.refusal(Route("127.0.0.1:1", **options), Operator())
    assert refusal.code == "invalid" and cause in refusal.message


@pytest.mark.parametrize("included", [False, True])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xef\xbb\xbfHost other\nHostName other.invalid", "line 1"),
        (b"Host gpu\nPort 70000", "line 2"),
        (b"Host gpu\nPort 0", "line 2"),
        (b'Host gpu\nMatch ""', "line 2"),
    ],
)
async def test_a_config_that_would_be_misread_is_refused_by_file(desk, content, cause, included):
    desk.write("config", "Include lab")
    (file := desk.ssh / ("lab" if included else "config")).write_bytes(content)
    refusal = refused(plan, Route("gpu"), Target("gpu"))
    assert refusal.code == "invalid" and re.search(f"{re.escape(str(file))}:? {cause}", refusal.message)


@pytest.mark.parametrize(("config", "cipher"), [("", "aes128-gcm"), ("Ciphers aes256-ctr", "aes256-ctr")])
async def test_the_cipher_is_fast_unless_the_user_chose_one(desk, config, cipher):
    server = desk.sshd("LogLevel DEBUG1")
    desk.write("config", config, "Compression yes")
    await desk.dial(desk.route(server))
    (line,) = (line for line in server.log.read_text().splitlines() if "client->server cipher" in line)
    assert cipher in line and "compression: none" in line


async def test_a_stopped_server_is_unreachable(desk):
    server = desk.sshd()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refusal = await desk.refusal(desk.route(server, target=f"127.0.0.1:{closed.getsockname()[1]}"))
    assert refusal.code == "node-unreachable"


async def test_a_silent_server_times_out(desk):
    silent = desk.enter_context(socket.create_server(("127.0.0.1", 0)))
    desk.write("config", "ConnectTimeout 1")
    refusal = await desk.refusal(Route(f"127.0.0.1:{silent.getsockname()[1]}"), Operator())
    assert refusal.code == "node-unreachable" and "in time" in refusal.message


async def test_many_dials_get_past_max_startups(desk):
    server = desk.sshd("MaxStartups 2", "MaxSessions 1")
    links = await asyncio.gather(*(desk.dial(desk.route(server)) for _ in range(10)))
    assert {link.fingerprint for link in links} == {server.fingerprint}
    assert "drop connection" in server.log.read_text()


async def test_hung_hosts_behind_a_jump_host_starve_nobody(desk):
    jump, server = desk.sshd(), desk.sshd()
    desk.write("config", alias("gate", jump), "Host 127.0.0.1\nProxyJump gate\nConnectTimeout 170")
    pins = {"gate": jump.public_key, "": server.public_key}
    hung = []
    for _ in range(HANDSHAKES + 1):
        silent = desk.enter_context(socket.create_server(("127.0.0.1", 0)))
        silent.settimeout(60)
        hung.append(asyncio.create_task(desk.dial(Route(f"127.0.0.1:{silent.getsockname()[1]}", pins=pins))))
        desk.enter_context((await asyncio.to_thread(silent.accept))[0])
    await desk.dial(desk.route(server, pins=pins))
    assert all(task.cancel() for task in hung)
    await asyncio.wait(hung)


@pytest.mark.parametrize(
    ("config", "timeout", "cause"),
    [("", 0.2, "no answer"), ("ServerAliveInterval 1\nServerAliveCountMax 1", 170, "keepalive")],
)
async def test_a_half_open_link_fails_its_calls(desk, config, timeout, cause):
    server = desk.sshd()
    relay = desk.enter_context(Relay(server.port))
    desk.write("config", config)
    route = desk.route(server, target=relay.target)
    link = await desk.dial(route)
    relay.freeze()
    calls = link.call(Diagnose(), timeout), link.call(Diagnose(), 170)
    for refusal in await asyncio.gather(*calls, return_exceptions=True):
        assert refusal.code == "link-lost" and cause in refusal.message
    assert (await desk.dial(route)).facts == link.facts


async def test_a_cut_fails_open_calls(desk):
    server = desk.sshd()
    relay = desk.enter_context(Relay(server.port))
    link = await desk.dial(desk.route(server, target=relay.target))
    relay.freeze("down")
    calls = asyncio.gather(link.call(Diagnose(), 170), return_exceptions=True)
    relay.cut()
    assert [refusal.code for refusal in await calls] == ["link-lost"]
