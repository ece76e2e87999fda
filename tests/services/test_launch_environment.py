"""An agent starts with the environment that its user has on that machine."""

import os
import pwd
import secrets
from pathlib import Path

from runbus.rules.requests import NewLaunch
from support.hub import Hub
from support.processes import variables

REPORT = ["--headless", "--json", "--", "sh", "-c", 'env -0 >"$0"']


def holders(folder, secret):
    return [each for each in folder.rglob("*") if each.is_file() and secret.encode() in each.read_bytes()]


def test_on_local_it_is_the_launching_shells_and_stays_secret(hub, run, tmp_path):
    secret, report = secrets.token_hex(16), tmp_path / "env"
    token = secrets.token_hex(16)
    kept = {"ANTHROPIC_API_KEY": secret, "CLAUDE_CONFIG_DIR": "/work", "CLAUDE_CODE_OAUTH_TOKEN": token}
    kept |= {"LONG": "x" * 100_000, "LONGER": "x" * 100_000}
    left_out = {"CLAUDECODE": "1", "CLAUDE_CODE_CHILD_SESSION": "1", "CODEX_THREAD_ID": "t", "TMUX": "/x,1,0"}
    shell = kept | left_out | {"A": "shell", "LATIN": "caf\udce9"}
    launch = ["launch", "--key", "k", "--label", "a", "--env", "A=flag", *REPORT, report]
    name = hub.runbus(*launch, env=shell).ok["name"]
    env = variables(report)
    assert env.items() >= (kept | {"A": "flag"}).items() and not env.keys() & {*left_out, "RUNBUS_STATE_DIR"}
    assert hub.runbus(*launch, env={"ANOTHER": "shell"}).ok["name"] == name
    (file,) = holders(hub.folder, secret)
    assert file.is_relative_to(hub.state / "local") and "spools" not in file.parts

    hub.becomes(name, "exited")
    report.unlink()
    hub.client.resume_agent(name)
    assert variables(report).items() >= kept.items()
    hub.becomes(name, "exited")
    report.unlink()
    assert hub.runbus("agent", "resume", "a", "--json", env={"ANTHROPIC_API_KEY": "new"}).ok
    assert variables(report).items() >= (kept | {"ANTHROPIC_API_KEY": "new"}).items()
    assert holders(hub.folder, token) == [file]
    hub.client.stop_agent(name)
    assert holders(hub.folder, token) == holders(hub.folder, secret) == []


def test_through_a_token_it_is_the_login_shells_and_never_the_controllers(tmp_path):
    hub, report = Hub(tmp_path / "hub"), tmp_path / "env"
    hub.env["CONTROLLERS"] = "secret"
    (hub.home / ".profile").write_text("export HTTPS_PROXY=from-profile\n")
    with hub:
        hub.client.create_run("work")
        laptop = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("ann", "launch"), "LAPTOPS": "secret"}
        assert hub.runbus("launch", *REPORT, report, env=laptop).ok
        env = variables(report)
    assert env["HTTPS_PROXY"] == "from-profile" and not env.keys() & {"CONTROLLERS", *laptop}


def test_on_an_ssh_node_it_is_the_login_shells_and_nothing_crosses(hub, run, far, tmp_path):
    secret, report = secrets.token_hex(16), tmp_path / "env"
    shell = Path(pwd.getpwuid(os.getuid()).pw_shell).name
    profile = far.sshd.home / (".zprofile" if shell == "zsh" else ".profile")
    profile.write_text(f"export ANTHROPIC_API_KEY={secret}\n")
    name = hub.runbus("launch", "--node", "far", *REPORT, report, env={"HERE": "only"}).ok["name"]
    env = variables(report)
    assert env["ANTHROPIC_API_KEY"] == secret and "HERE" not in env
    assert holders(hub.folder, secret) == []

    hub.becomes(name, "exited")
    report.unlink()
    profile.write_text("export ANTHROPIC_API_KEY=new\n")
    hub.client.resume_agent(name, local_env={"HERE": "only-here"})
    env = variables(report)
    assert env["ANTHROPIC_API_KEY"] == "new" and "HERE" not in env
    hub.client.launch(run, NewLaunch("far", ["true"], headless=True, local_env={"HERE": "only-here"}))
    assert holders(hub.folder, "only-here") == []


def test_a_launch_that_fails_at_once_says_so_with_its_last_words(shared, room):
    script = "echo no such model >&2; exit 3"
    failed = shared.runbus("launch", "--run", room, "--label", "a", "--headless", "--", "sh", "-c", script)
    assert failed.status == 1
    assert "exit code 3" in failed.err and "no such model" in failed.err


def test_an_alias_is_launched_with_its_arguments(hub, run, tmp_path):
    (hub.home / ".profile").write_text("alias greet='touch ~/first'\n")
    request = NewLaunch(command=["greet", str(tmp_path / "second")], headless=True)
    assert hub.becomes(hub.client.launch(run, request).name, "exited").exit_code == 0
    assert (hub.home / "first").exists() and (tmp_path / "second").exists()
