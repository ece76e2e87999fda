"""Sign-in links, sessions, and the fence around the TCP listener."""

import json
import os
import pty
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from runbus.client import Client
from runbus.rules.joining import NewInvite
from runbus.rules.requests import NewLaunch, NewNode, NewToken
from runbus.rules.signins import NewSignIn
from support.hub import BIN, Hub, refused
from support.programs import need
from support.waiting import until


def redeem(hub, code):
    return hub.http("POST", "/v1/session", json.dumps({"code": code}))


def verdict(hub, **headers):
    status, document = hub.http("GET", "/health", headers=headers)
    return document["error"]["code"] if status == 403 else document["status"]


def test_a_link_works_once_and_gives_the_askers_scopes(shared):
    env = {"RUNBUS_URL": shared.url, "RUNBUS_TOKEN": shared.token("ada", "send")}
    address, _, code = shared.runbus("console", "--json", env=env).ok["url"].partition("/#signin=")
    status, session = redeem(shared, code)
    assert (address, status, session["name"], session["scopes"]) == (shared.url, 201, "ada", ["send"])
    for spent in (code, "", "é"):
        status, document = redeem(shared, spent)
        assert (status, document["error"]["code"]) == (401, "bad-signin")
    assert code not in shared.log() and session["token"] not in shared.log()


def test_the_owners_session_is_no_owner_and_starts_no_other_session(shared):
    session = Client(shared.url, redeem(shared, shared.client.sign_in().code)[1]["token"])
    with closing(session.http):
        assert (session.whoami().name, session.whoami().scopes) == ("operator", ["admin"])
        assert "Only the owner" in refused(session.add_node, NewNode("-", "")).message
        assert refused(session.sign_in).code == "forbidden"


def test_codes_and_sessions_end_with_the_token_that_asked_for_them(shared, room):
    token, other = (shared.client.create_token(NewToken(room, ["send"])) for _ in range(2))
    used, unused, others = (
        shared.http("POST", "/v1/signins", token=each.token)[1]["code"] for each in (token, token, other)
    )
    doomed, kept = (redeem(shared, code)[1]["token"] for code in (used, others))
    invite = shared.http("POST", "/v1/invites", token=doomed)[1]["id"]
    users = shared.http("GET", "/v1/users", token=shared.token("ada", "admin"))[1]
    ending = {use["token"]["id"]: use["invites"] for user in users for use in user["tokens"]}
    assert (ending[token.id], ending[other.id]) == ([invite], [])
    shared.client.revoke_token(token.id)
    assert redeem(shared, unused)[0] == 401
    assert [shared.http("GET", "/v1/me", token=each)[0] for each in (doomed, kept)] == [401, 200]


def test_a_session_knows_what_signing_out_would_end(shared, room):
    token = redeem(shared, shared.client.sign_in().code)[1]["token"]
    session = Client(shared.url, token)
    with closing(session.http):
        agent = session.launch(room, NewLaunch("local", ["sleep", "600"], headless=True)).name
        invite = session.invite().id
        session.invite(NewInvite(over := session.create_run(f"{room}-over").id))
    shared.client.finish(over)
    redeem(shared, shared.client.sign_in().code)
    use = shared.http("GET", "/v1/session", token=token)[1]
    assert (use["agents"], use["invites"], shared.client.agent(agent).grant.problem) == (
        [agent],
        [invite],
        None,
    )
    with shared.response("DELETE", "/v1/session", token=token) as response:
        assert response.status == 204
    assert shared.http("GET", "/v1/me", token=token)[0] == 401
    assert "revoked" in shared.client.agent(agent).grant.problem
    assert shared.http("DELETE", "/v1/session", token=shared.token("ada"))[0] == 400


def test_the_command_opens_the_link_without_putting_it_in_arguments(shared, tmp_path):
    browser, seen = tmp_path / "browser", tmp_path / "arguments"
    browser.write_text(f'#!/bin/sh\necho "$@" > {seen}\n')
    browser.chmod(0o700)
    env = shared.env | {"BROWSER": str(browser)}
    assert "ssh -N -L" in shared.runbus("console", env=env).err and not seen.exists()
    ours, theirs = pty.openpty()
    subprocess.run([BIN / "runbus", "console"], env=env, stdout=theirs, check=True)
    link = os.read(ours, 4096).decode().split()[0]
    for each in (ours, theirs):
        os.close(each)
    page = Path(urlsplit(until(seen.read_text).strip()).path)
    assert "signin" not in seen.read_text() and link in page.read_text()
    assert page.parent.stat().st_mode & 0o077 == 0


def test_a_foreign_host_or_origin_is_refused(shared):
    for host in ("localhost:9000", "LOCALHOST", "[::1]:1", "127.0.0.1:8"):
        assert verdict(shared, Host=host) == verdict(shared, Host=host, Origin=f"http://{host}") == "ok"
    for host in ("hub.invalid", "localhost.hub.invalid", "hub.invalid@localhost", "localhost/x", "[", "é"):
        assert verdict(shared, Host=host) == "foreign-host"
    for origin in (
        "http://page.invalid",
        "http://127.0.0.1:1",
        "null",
        "",
        shared.url.replace("http", "https"),
    ):
        assert verdict(shared, Origin=origin) == "foreign-origin"


def test_a_foreign_page_neither_spends_a_code_nor_opens_a_terminal(shared):
    code, origin = shared.client.sign_in().code, "http://page.invalid"
    assert shared.http("POST", "/v1/session", json.dumps({"code": code}), {"Origin": origin})[0] == 403
    assert redeem(shared, code)[0] == 201
    address = shared.url.replace("http", "ws") + "/v1/agents/nobody/terminal"
    with pytest.raises(InvalidStatus, match="403"), connect(address, origin=origin, proxy=None):
        pass
    with connect(address, origin=shared.url, proxy=None) as socket:
        assert "unauthenticated" in socket.recv()


def test_behind_a_proxy_only_the_public_url_is_ours(tmp_path):
    with Hub(tmp_path, "[server]\nbehind_proxy = true\npublic_url = 'https://Hub.invalid:443'") as hub:
        assert verdict(hub, Host="hub.invalid", Origin="https://hub.invalid") == "ok"
        assert verdict(hub, Origin="https://hub.invalid") == "ok"  # a proxy that rewrites Host
        assert verdict(hub, Host="hub.invalid", Origin="https://hub.invalid:8443") == "foreign-origin"
        assert verdict(hub, Host="other.invalid") == "foreign-host"
        assert hub.client.sign_in().url == "https://Hub.invalid:443"


def test_with_tls_and_no_public_url_the_certificate_names_the_host(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
    subprocess.run([need("openssl"), *make, "-out", cert, "-keyout", key], check=True, capture_output=True)
    with Hub(tmp_path / "hub", f"[server]\ntls_cert = '{cert}'\ntls_key = '{key}'") as hub:
        for origin, status in (("https://hub.invalid", 200), ("https://page.invalid", 403)):
            trust = ssl.create_default_context(cafile=cert)
            with closing(HTTPSConnection(urlsplit(hub.url).netloc, context=trust)) as connection:
                connection.request("GET", "/health", headers={"Host": "hub.invalid", "Origin": origin})
                assert connection.getresponse().status == status


def test_a_session_can_be_limited_to_scopes_that_the_asker_has(api):
    made = api.operator.sign_in(NewSignIn(["approve"]))
    session = Client(api.hub.url, redeem(api.hub, made.code)[1]["token"])
    with closing(session.http):
        assert made.scopes == session.whoami().scopes == ["approve"]
        assert refused(session.create_run, "more").code == refused(session.tokens).code == "forbidden"
    sender = api.hub.operator("sender", "send")
    assert sender.sign_in(NewSignIn(["observe"])).scopes == ["observe"]
    for scope in ("approve", "launch", "admin"):
        assert f"`{scope}` scope" in refused(sender.sign_in, NewSignIn(["send", scope])).message


def test_a_device_has_a_visible_name_and_a_last_use(api):
    for name in ("", " ", "x" * 41, "a\nb", "\x1b[2J", "a\u202eb"):
        assert "device's name" in refused(api.operator.sign_in, NewSignIn(device=name)).message
    made = redeem(api.hub, api.operator.sign_in(NewSignIn(device="Zoë's phone")).code)[1]

    def listed():
        return next(each for each in api.operator.tokens() if each.id == made["id"])

    assert (listed().device, listed().used) == ("Zoë's phone", None)
    api.hub.http("GET", "/v1/me", token=made["token"])
    assert until(lambda: listed().used) >= made["created"]


def test_revoking_a_session_ends_its_event_stream(api):
    made = redeem(api.hub, api.operator.sign_in().code)[1]
    with api.hub.response("GET", "/v1/events", token=made["token"]) as stream:
        assert stream.readline() == b": ready\n"
        api.operator.revoke_token(made["id"])
        assert stream.read() == b"\n"
