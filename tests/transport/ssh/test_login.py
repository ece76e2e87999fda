import asyncio
import os
import shutil
import subprocess
import tempfile

import asyncssh
import pytest

from runbus.transport.ssh import login
from runbus.transport.ssh.dialer import SshDialer
from support.programs import need
from support.sshd import Operator, make_key
from support.waiting import until


@pytest.fixture
def agent():
    """The socket of an empty ssh-agent."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/agent"
        with subprocess.Popen([need("ssh-agent"), "-D", "-a", path], stdout=subprocess.DEVNULL) as process:
            until(lambda: os.path.exists(path))
            yield path
            process.terminate()


async def hold(agent, *keys):
    async with asyncssh.connect_agent(agent) as client:
        await client.add_keys(list(map(str, keys)))


def lock(server):
    key = make_key(server.identity, passphrase="open sesame")
    server.authorized_keys.write_bytes(key.export_public_key())


async def test_a_default_key_is_found_under_home(desk):
    server = desk.sshd()
    shutil.copy(server.identity, desk.ssh / "id_ed25519")
    assert (await desk.dial(desk.route(server, identity=None))).facts.host


async def test_a_missing_identity_file_and_a_dead_agent_are_passed_over(desk):
    server = desk.sshd()
    desk.write("config", "IdentityFile ~/absent", f"IdentityFile {server.identity}", "IdentityAgent ~/gone")
    assert (await desk.dial(desk.route(server, identity=None))).facts.host


@pytest.mark.parametrize("source", ["config", "route", "environment"])
async def test_the_agent_signs(desk, agent, monkeypatch, source):
    server = desk.sshd()
    await hold(agent, server.identity)
    desk.write("config", f"IdentityAgent {agent}" if source == "config" else "")
    monkeypatch.setenv("SSH_AUTH_SOCK", agent if source == "environment" else str(desk.folder / "gone"))
    given = agent if source == "route" else str(desk.folder / "gone")
    assert (await desk.dial(desk.route(server, identity=None, agent_socket=given))).facts.host


async def test_an_agent_key_that_is_constrained_to_one_host_signs_for_that_host_only(desk, agent):
    server, other = desk.sshd(), desk.sshd()
    shutil.copy(server.authorized_keys, other.authorized_keys)
    desk.write("constraint", f"gpu {server.public_key}")
    command = [need("ssh-add"), "-H", desk.ssh / "constraint", "-h", "gpu", server.identity]
    subprocess.run(command, env={"SSH_AUTH_SOCK": agent}, check=True, capture_output=True)
    assert (await desk.dial(desk.route(server, identity=None, agent_socket=agent))).facts.host
    assert (await desk.refusal(desk.route(other, identity=None, agent_socket=agent))).code == "needs-login"


async def test_a_crowded_agent_does_not_use_up_the_tries_of_a_named_key(desk, agent):
    server = desk.sshd("MaxAuthTries 2")
    for number in range(4):
        make_key(desk.folder / f"key{number}")
        await hold(agent, desk.folder / f"key{number}")
    assert (await desk.dial(desk.route(server, agent_socket=agent))).facts.host
    assert (await desk.refusal(desk.route(server, identity=None, agent_socket=agent))).code == "needs-login"


async def test_identities_only_keeps_other_agent_keys_back(desk, agent):
    server = desk.sshd()
    await hold(agent, server.identity)
    desk.write("config", "IdentitiesOnly yes")
    assert (await desk.refusal(desk.route(server, identity=None, agent_socket=agent))).code == "needs-login"
    assert (await desk.dial(desk.route(server, identity=f"{server.identity}.pub", agent_socket=agent))).facts


async def test_session_settings_are_overridden_and_the_agent_stays_home(desk, agent):
    server = desk.sshd('ForceCommand env > "$HOME/seen"; exec $SSH_ORIGINAL_COMMAND')
    settings = ("RemoteCommand false", "RequestTTY force", "ForwardAgent yes", "ForwardX11Trusted yes")
    desk.write("config", f"IdentityAgent {agent}", *settings)
    await desk.dial(desk.route(server))
    seen = (server.home / "seen").read_text()
    assert "SSH_ORIGINAL_COMMAND=sh\n" in seen
    assert not any(name in seen for name in ("SSH_AUTH_SOCK", "SSH_TTY", "DISPLAY"))


@pytest.mark.parametrize("in_agent", [False, True])
async def test_a_user_certificate_is_offered(desk, agent, in_agent):
    authority = make_key(desk.folder / "ca")
    server = desk.sshd(f"TrustedUserCAKeys {desk.folder}/ca.pub")
    key = make_key(desk.ssh / "id_ed25519")
    route = desk.route(server, identity=None, agent_socket=agent)
    if in_agent:
        await hold(agent, desk.ssh / "id_ed25519")
    assert (await desk.refusal(route)).code == "needs-login"
    certificate = authority.generate_user_certificate(key, "me", principals=[server.user])
    certificate.write_certificate(desk.ssh / "id_ed25519-cert.pub")
    assert (await desk.dial(route)).facts.host


async def test_a_passphrase_is_asked_for_once_per_dialer(desk):
    server, operator = desk.sshd(), Operator("wrong", "open sesame")
    lock(server)
    refusal = await desk.refusal(desk.route(server))
    assert refusal.code == "needs-login"
    assert "passphrase" in refusal.message and "runbus node login" in refusal.message
    await desk.dial(desk.route(server), operator)
    assert [prompt.kind for prompt in operator.prompts] == ["secret", "secret"]
    await desk.dial(desk.route(server))
    desk.dialer = SshDialer()
    assert (await desk.refusal(desk.route(server), Operator())).code == "needs-login"


async def test_no_passphrase_is_asked_for_when_another_key_works(desk):
    server, operator = desk.sshd(), Operator()
    make_key(desk.ssh / "locked", passphrase="unused")
    desk.write("config", "IdentityFile ~/.ssh/locked", f"IdentityFile {server.identity}")
    await desk.dial(desk.route(server, identity=None), operator)
    assert operator.prompts == []


async def test_no_deadline_runs_while_the_operator_answers(desk, monkeypatch):
    server = desk.sshd()
    lock(server)
    desk.write("config", "ConnectTimeout 2")
    monkeypatch.setattr(login, "LOGIN_SECONDS", 2)

    async def slowly(prompt):
        await asyncio.sleep(2.5)
        return "open sesame"

    assert (await desk.dial(desk.route(server), slowly)).facts.host


class Gate(asyncssh.SSHServer):
    """A jump host that wants a password, or a password and then a code."""

    def __init__(self, second_factor, tries):
        self.second_factor = second_factor
        self.tries = tries

    def password_auth_supported(self):
        return not self.second_factor

    def validate_password(self, username, password):
        self.tries.append(password)
        return password == "hunter2"

    def kbdint_auth_supported(self):
        return self.second_factor

    def get_kbdint_challenge(self, username, lang, submethods):
        self.tries.append("challenge")
        self.expected = ["hunter2", "424242"]
        return "", "\x1b[2JWelcome", "", [("Password:", False)]

    def validate_kbdint_response(self, username, responses):
        if list(responses) != [self.expected.pop(0)]:
            return False
        return ("", "", "", [("Code:", True)]) if self.expected else True

    def connection_requested(self, *_):
        return True


async def behind_gate(desk, second_factor):
    server, key, tries = desk.sshd(), make_key(desk.folder / "gate"), []
    gate = await asyncssh.create_server(
        lambda: Gate(second_factor, tries), "127.0.0.1", 0, server_host_keys=[key]
    )
    desk.callback(gate.close)
    desk.write(
        "config", f"Host gate\nHostName 127.0.0.1\nPort {gate.get_port()}", "Host 127.0.0.1\nProxyJump gate"
    )
    return desk.route(server, pins={"gate": key.export_public_key().decode(), "": server.public_key}), tries


async def test_a_password_and_a_second_factor_are_relayed_and_never_kept(desk):
    route, tries = await behind_gate(desk, second_factor=True)
    operator = Operator("hunter2", "424242")
    await desk.dial(route, operator)
    assert [(prompt.kind, prompt.text) for prompt in operator.prompts] == [
        ("secret", "(gate) \\u001b[2JWelcome\nPassword:"),
        ("text", "(gate) Code:"),
    ]
    assert (await desk.refusal(route)).code == "needs-login"
    assert tries == ["challenge"]
    assert not any(b"hunter2" in path.read_bytes() for path in desk.folder.rglob("*") if path.is_file())


async def test_one_login_relays_the_prompts_of_every_hop(desk):
    route, _ = await behind_gate(desk, second_factor=True)
    asyncssh.read_private_key(route.identity).write_private_key(
        route.identity, passphrase="open sesame", rounds=2, ignore_few_rounds=True
    )
    operator = Operator("hunter2", "424242", "open sesame")
    assert (await desk.dial(route, operator)).facts.host
    assert [prompt.text.startswith("(gate)") for prompt in operator.prompts] == [True, True, False]


async def test_passwords_are_tried_three_times_and_only_with_an_operator(desk):
    route, tries = await behind_gate(desk, second_factor=False)
    assert (await desk.refusal(route, Operator(*"abcde"))).code == "needs-login"
    await desk.dial(route, Operator("hunter2"))
    assert (await desk.refusal(route)).code == "needs-login"
    assert tries == ["a", "b", "c", "hunter2"]
