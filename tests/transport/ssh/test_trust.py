import subprocess

import pytest

from support.programs import need
from support.sshd import Operator, make_key


def known(server, key=None):
    return f"[127.0.0.1]:{server.port} {(key or server.host_key).export_public_key().decode().strip()}"


async def test_an_unpinned_host_is_refused_with_no_operator_even_if_known(desk):
    server = desk.sshd()
    desk.write("known_hosts", known(server))
    assert (await desk.refusal(desk.route(server, pins={}))).code == "untrusted-host"


@pytest.mark.parametrize("answer", [None, "no", ""])
async def test_an_unknown_host_is_refused_before_any_login(desk, answer):
    server = desk.sshd()
    desk.write("config", "UserKnownHostsFile none", "StrictHostKeyChecking no")
    refusal = await desk.refusal(desk.route(server, pins={}), Operator(answer))
    assert refusal.code == "untrusted-host"
    assert server.fingerprint in refusal.message and "--fingerprint" in refusal.message
    assert "Accepted" not in server.log.read_text()


async def test_yes_pins_the_key_and_the_pin_then_suffices(desk):
    server, operator = desk.sshd(), Operator("yes")
    link = await desk.dial(desk.route(server, pins={}), operator)
    assert [(p.kind, server.fingerprint in p.text) for p in operator.prompts] == [("host-key", True)]
    assert (link.pins, link.fingerprint) == ({"": server.public_key}, server.fingerprint)
    assert (await desk.dial(desk.route(server, pins=link.pins))).pins == link.pins
    assert not (desk.ssh / "known_hosts").exists()


async def test_the_prompt_warns_of_a_different_key_in_known_hosts(desk):
    server, other, operator = desk.sshd(), make_key(desk.folder / "other"), Operator()
    desk.write("known_hosts", known(server, other))
    await desk.refusal(desk.route(server, pins={}), operator)
    assert "different key" in operator.prompts[0].text and other.get_fingerprint() in operator.prompts[0].text


async def test_a_hashed_entry_on_an_odd_port_matches(desk):
    server = desk.sshd()
    desk.write("hashed", known(server))
    subprocess.run([need("ssh-keygen"), "-H", "-f", desk.ssh / "hashed"], check=True, capture_output=True)
    hashed = (desk.ssh / "hashed").read_text()
    assert hashed.startswith("|1|")
    desk.write("known_hosts", "damaged", hashed)
    assert (await desk.dial(desk.route(server, pins={}), Operator())).fingerprint == server.fingerprint


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
async def test_a_comment_in_any_script_hides_neither_a_known_key_nor_a_revoked_one(desk, encoding):
    server = desk.sshd()
    (desk.ssh / "known_hosts").write_text(f"{known(server)} Zoë's machine\n", encoding)
    assert (await desk.dial(desk.route(server, pins={}), Operator())).fingerprint == server.fingerprint
    (desk.ssh / "known_hosts").write_text(f"@revoked * {server.public_key} volée\n", encoding)
    assert "revoked" in (await desk.refusal(desk.route(server))).message


async def test_a_host_key_alias_is_looked_up_past_a_missing_file(desk):
    server = desk.sshd()
    desk.write("config", "HostKeyAlias cluster", "UserKnownHostsFile ~/.ssh/absent ~/.ssh/lab")
    desk.write("lab", f"cluster {server.public_key}")
    assert (await desk.dial(desk.route(server, pins={}), Operator())).fingerprint == server.fingerprint


@pytest.mark.parametrize("voucher", ["fingerprint", "known_hosts"])
async def test_any_of_the_hosts_key_types_can_be_the_one_vouched_for(desk, voucher):
    rsa = make_key(desk.folder / "rsa", "ssh-rsa")
    server = desk.sshd(f"HostKey {desk.folder}/rsa")
    desk.write("known_hosts", known(server, rsa) if voucher == "known_hosts" else "")
    fingerprint = rsa.get_fingerprint() if voucher == "fingerprint" else None
    link = await desk.dial(desk.route(server, pins={}), Operator(), fingerprint)
    assert link.fingerprint == rsa.get_fingerprint()
    assert (await desk.dial(desk.route(server, pins=link.pins))).fingerprint == rsa.get_fingerprint()


async def test_a_wrong_fingerprint_overrules_known_hosts_and_the_operator(desk):
    server = desk.sshd()
    desk.write("known_hosts", known(server))
    refusal = await desk.refusal(desk.route(server, pins={}), Operator("yes"), "SHA256:wrong")
    assert refusal.code == "untrusted-host" and server.fingerprint in refusal.message


@pytest.mark.parametrize(("principal", "prompts"), [("127.0.0.1", 0), ("elsewhere", 1)])
async def test_an_authority_vouches_only_for_the_certified_name(desk, principal, prompts):
    authority, server, operator = make_key(desk.folder / "ca"), desk.sshd(), Operator("yes")
    certificate = authority.generate_host_certificate(server.host_key, "host", principals=[principal])
    certificate.write_certificate(desk.folder / "cert.pub")
    server.config.append(f"HostCertificate {desk.folder}/cert.pub")
    server.stop()
    server.start()
    desk.write("known_hosts", f"@cert-authority {known(server, authority)}")
    link = await desk.dial(desk.route(server, pins={}), operator)
    assert (link.pins, len(operator.prompts)) == ({"": server.public_key}, prompts)


async def test_a_revoked_key_is_refused_whatever_vouches_for_it(desk):
    server = desk.sshd()
    desk.write("known_hosts", known(server), f"@revoked * {server.public_key}")
    new = await desk.refusal(desk.route(server, pins={}), Operator("yes"), server.fingerprint)
    assert new.code == "untrusted-host" and "revoked" in new.message
    assert (await desk.refusal(desk.route(server))).code == "key-changed"


@pytest.mark.parametrize("kind", ["ssh-ed25519", "ecdsa-sha2-nistp256"])
async def test_a_changed_key_is_refused_whatever_vouches_for_it(desk, kind):
    server = desk.sshd()
    route, old = desk.route(server), server.fingerprint
    server.change_host_key(kind)
    desk.write("known_hosts", known(server))
    refusal = await desk.refusal(route, Operator("yes"), server.fingerprint)
    assert refusal.code == "key-changed"
    assert all(part in refusal.message for part in (old, server.fingerprint, "runbus node repin"))
    assert "Accepted" not in server.log.read_text()


async def test_a_jump_host_is_pinned_too(desk):
    jump, server = desk.sshd(), desk.sshd()
    desk.write(
        "config",
        f"Host gate\nHostName 127.0.0.1\nPort {jump.port}\nIdentityFile {jump.identity}",
        "Host 127.0.0.1\nProxyJump gate",
    )
    new = desk.route(server, pins={})
    assert (await desk.refusal(new, Operator(), server.fingerprint)).code == "untrusted-host"
    link = await desk.dial(new, Operator("yes"), server.fingerprint)
    assert link.pins == {"gate": jump.public_key, "": server.public_key}
    jump.change_host_key()
    refusal = await desk.refusal(desk.route(server, pins=link.pins))
    assert refusal.code == "key-changed" and "gate" in refusal.message
