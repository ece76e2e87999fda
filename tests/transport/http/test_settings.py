"""config.toml, and where the controller agrees to listen."""

import socket
import subprocess

import pytest

from runbus.transport.http.settings import Settings, read_settings
from support.hub import Hub, refused
from support.programs import need


def read(folder, content, **flags):
    (folder / "config.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_settings(folder, **flags)


@pytest.mark.parametrize(
    "content",
    [
        "[limits]\nruns = 1000",
        "\ufeff[limits]\r\nruns = 1000\r\n",
        "# für später\n\n  [ limits ]\t# more\n\t'runs'=1_000  \n\n",
        "limits.runs = 1000\n",
    ],
)
def test_settings_are_read_as_editors_save_them(tmp_path, content):
    limits = read(tmp_path, content).limits
    assert (limits.runs, limits.messages) == (1000, 16_384)


def test_no_file_means_the_defaults_and_a_flag_wins_over_the_file(tmp_path):
    assert read_settings(tmp_path) == read(tmp_path, "") == Settings()
    assert read(tmp_path, "[server]\nport = 1", port=0, host=None).server.port == 0


@pytest.mark.parametrize(
    "content, words",
    [
        ("[limits]\nmesages = 5", "limits.mesages"),
        ("[limit]\nmessages = 5", "'limit'"),
        ("messages = 5", "'messages'"),
        ("[limits]\nmessages = '5'", "limits.messages"),
        ("[limits]\nmessages = 1e6", "limits.messages"),
        ("[limits]\nmessages = true", "limits.messages"),
        ("[limits]\nmessages = 0", "limits.messages"),
        ("[limits]\nmessages = 16,384", "line 2"),
        ("[limits]".encode("utf-16"), "UTF-8"),
        ("[server]\nport = 65536", "server.port"),
        ("[server]\ntls_key = 'key'", "tls_cert"),
        ("[server]\nhost = '0.0.0.0'", "plain HTTP"),
        ("[server]\nhost = '::'", "plain HTTP"),
        ("[server]\nhost = ''", "plain HTTP"),
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, content, words):
    refusal = refused(read, tmp_path, content)
    assert refusal.code == "bad-settings" and words in refusal.message and "config.toml" in refusal.message


@pytest.mark.parametrize(
    "written, meant",
    [("a.pem", "STATE/a.pem"), ("~/a.pem", "/my/home/a.pem"), ("~no-user/a.pem", "STATE/~no-user/a.pem")],
)
def test_a_path_starts_at_a_home_that_exists_or_in_the_state_folder(tmp_path, monkeypatch, written, meant):
    monkeypatch.setenv("HOME", "/my/home")
    names = ("server.tls_cert", "server.tls_key", "federation.ca_file")
    found = read(tmp_path, "".join(f"{name} = '{written}'\n" for name in names))
    paths = {found.server.tls_cert, found.server.tls_key, found.federation.ca_file}
    assert paths == {meant.replace("STATE", str(tmp_path))}


def test_a_link_to_a_missing_file_is_not_taken_for_no_settings(tmp_path):
    (tmp_path / "config.toml").symlink_to(tmp_path / "moved.toml")
    assert refused(read_settings, tmp_path).code == "bad-settings"


def test_another_address_needs_tls_or_a_declared_proxy(tmp_path):
    assert "plain HTTP" in refused(read, tmp_path, "", host="0.0.0.0").message
    for line in ("behind_proxy = true", "tls_cert = 'cert.pem'"):
        assert read(tmp_path, f"[server]\n{line}", host="0.0.0.0").server.host == "0.0.0.0"


@pytest.mark.parametrize("url", ["hub.invalid", "ftp://hub.invalid", "https://a@hub.invalid", "https://h:x"])
def test_the_public_url_must_be_one(tmp_path, url):
    assert url in refused(read, tmp_path, "", public_url=url).message


def test_a_controller_that_cannot_listen_says_why(tmp_path):
    hub = Hub(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert hub.runbus("serve", "--port", str(taken.getsockname()[1]), "--json").code == "cannot-listen"
    hub.configure("[server]\ntls_cert = 'missing.pem'")
    assert "tls_cert" in hub.runbus("serve", "--port", "0", "--json").json["error"]["message"]


def test_tls_serves_only_clients_that_trust_the_certificate(tmp_path):
    hub = Hub(tmp_path, "[server]\ntls_cert = 'cert.pem'\ntls_key = 'key.pem'")
    options = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=hub -addext"
    command = [need("openssl"), *options.split(), "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=hub.state, check=True, capture_output=True)
    with hub:
        assert hub.url.startswith("https://127.0.0.1:")
        env = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("ada")}
        assert "CERTIFICATE_VERIFY_FAILED" in hub.runbus("status", "--json", env=env).out
        env["SSL_CERT_FILE"] = str(hub.state / "cert.pem")
        assert hub.runbus("status", "--json", env=env).ok["url"] == hub.url
