"""The commands and code that the README and the manual show are run as they stand."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from runbus.cli.shell.command_line import resolve
from runbus.transport.http.app import make_app
from runbus.transport.http.settings import Settings, read_settings
from support.commands import every_command
from support.hub import ACP_AGENT, BIN, Hub, run_command
from support.model import Call
from support.programs import ROOT, need
from support.runtimes import Runtime
from support.screen import Screen
from support.site import PATIENCE
from support.sshd import Sshd
from support.waiting import until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def block(page, language, containing):
    (found,) = (each for each in blocks(page, language) if containing in each)
    return found


def inline(start):
    (found,) = re.findall(f"`({start}.*?)`", (ROOT / "README.md").read_text())
    return found


# A block that is added to the README breaks this line, until it has a test too.
USING, TRYING, BY_HAND, FROM_A_LAPTOP = blocks("README.md", "sh")
INSTALLING, WRITING_A_TEAM, STARTING_IT = USING.splitlines()
USAGE = BY_HAND.splitlines()


def install(runtime, home, folder):
    """The runtime as a program in `folder`, which comes first on every PATH, so that no other is found."""
    program = folder / runtime.name
    settings = [f"{name}={value}" for name, value in runtime.env.items() if name not in ("PATH", "HOME")]
    shutil.copytree(runtime.home, home, dirs_exist_ok=True)
    program.write_text(f'#!/bin/sh\nexec {shlex.join(["env", *settings, *runtime.command])} "$@"\n')
    program.chmod(0o700)
    (home / ".profile").write_text(f'PATH="{folder}:$PATH"\n')


@pytest.mark.timeout(900)
def test_the_readme_takes_a_new_clone_through_the_demo_the_tests_and_the_install(tmp_path):
    need("make")
    clone, home = tmp_path / "clone", tmp_path / "a home"
    ignored = (ROOT / ".gitignore").read_text().replace("/", "").split()
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".git", *ignored))
    home.mkdir()
    # pip's settings come along. The suite that `make test` runs is cut down, or it would hold this test.
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PREFIX", "PYTEST"))
    }
    env |= {"HOME": str(home), "PYTHON": sys.executable, "PIP_COMPILE": "no"}
    env["PYTEST_ADDOPTS"] = "tests/rules/test_states.py"

    def shell(script):
        done = subprocess.run(
            ["bash", "-ec", script],
            env=env,
            cwd=clone,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert re.search(r"The lead's report.* passed in ", shell(TRYING), re.DOTALL)
    commands = [str(home / ".local/bin" / name) for name in ("runbus", "runbus-agent")]
    assert shell(f"{INSTALLING}\ncommand -v runbus runbus-agent").splitlines()[-2:] == commands

    for folder in filter(Path.is_dir, [*clone.iterdir()]):
        shutil.rmtree(folder)
    assert run_command([commands[0], "demo", "--json"], env).ok["run"]["state"] == "closed"
    shell("make uninstall")
    assert not any(map(os.path.lexists, commands))


def test_make_says_what_to_do_about_an_old_python(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    command = [need("make"), "install", f"PYTHON={need('python3.9')}"]
    done = run_command(command, {"HOME": str(tmp_path)}, cwd=tmp_path)
    assert done.status and "3.11 or later: make install PYTHON=" in done.err
    assert os.listdir(tmp_path) == ["Makefile"]


@pytest.mark.parametrize("prefix", ["out", "~/out"])
def test_make_refuses_a_prefix_that_its_links_could_not_lead_to(tmp_path, prefix):
    shutil.copy(ROOT / "Makefile", tmp_path)
    command = [need("make"), "install", f"PYTHON={sys.executable}", f"PREFIX={prefix}"]
    done = run_command(command, {"HOME": str(tmp_path)}, cwd=tmp_path)
    assert done.status and "PREFIX must be an absolute path" in done.err
    assert os.listdir(tmp_path) == ["Makefile"]


def test_the_readme_takes_a_new_user_to_a_team(offline, tmp_path):
    need("tmux")
    hub = Hub(tmp_path / "hub")
    (programs := tmp_path / "bin").mkdir()
    helps = "import sys\nif '--help' in sys.argv: print('--acp'); sys.exit()"
    (programs / "gemini").write_text(f"#!{sys.executable}\n{helps}\n{ACP_AGENT}")
    (programs / "gemini").chmod(0o700)
    (programs / "runbus").symlink_to(BIN / "runbus")
    # With this PATH, it can find no runtime but the stub.
    done = run_command(["/bin/sh", "-c", WRITING_A_TEAM], hub.env | {"PATH": str(programs)}, cwd=hub.home)
    assert done.status == 0, done.err
    hub.env["PATH"] = f"{programs}:{hub.env['PATH']}"
    try:
        with Screen(shlex.split(STARTING_IT, comments=True), hub.env, hub.home) as screen:
            screen.expect("Go ahead?")
            assert hub.runbus("status").status == 3
            screen.enter("y")
            screen.expect("Nothing needs you now.")
        (lead,) = hub.client.directory()
        assert (lead.label, lead.state, lead.direct) == ("lead", "ready", True)
        assert hub.client.finish(lead.run).state == "closed"
    finally:
        hub.runbus("stop")


def test_the_readme_takes_a_new_user_to_two_runtimes_that_wake(model, tmp_path):
    need("tmux")
    hub = Hub(tmp_path / "hub")
    claude, codex = (Runtime(name, tmp_path / name, model) for name in ("claude", "codex"))
    (programs := tmp_path / "bin").mkdir()
    hub.env["PATH"] = f"{programs}:{hub.env['PATH']}"
    with Sshd(tmp_path / "gpu1", env={"PATH": f"{programs}:/usr/bin:/bin"}) as sshd:
        install(claude, sshd.home, programs)
        install(codex, hub.home, programs)
        (sshd.home / "src").mkdir()
        (sshd.home / "src/app").symlink_to(claude.workspace)
        (hub.home / ".ssh").mkdir()
        (hub.home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sshd.port} {sshd.public_key}\n")
        (hub.home / ".ssh/config").write_text(
            f"Host gpu1.example.org\n HostName 127.0.0.1\n Port {sshd.port}\n IdentityFile {sshd.identity}\n"
        )
        ask = Call("runbus", "send", {"to": ["reviewer"], "text": "please check it"})
        model.script = lambda turn: ask if "Fix the login test" in turn.fresh else "ok"

        user = sshd.target.partition("@")[0]
        try:
            for line in USAGE:
                done = run_command(
                    ["sh", "-c", line.replace("me@", f"{user}@")], hub.env, cwd=codex.workspace
                )
                assert done.status == 0, f"{line}\n{done.out}{done.err}{hub.client.directory()}"
            until(lambda: list(hub.states("fix-auth").values()) == ["session-included"] * 2, PATIENCE)
            for line in (inline("runbus-agent join"), inline("runbus agent terminal")):
                with Screen(shlex.split(line), hub.env, hub.home) as screen:
                    screen.expect("please check it" if "terminal" in line else "[status 0]")
            assert [it.kind for it in hub.client.agents("fix-auth")].count("joined") == 1
            assert hub.client.finish("fix-auth").state == "closed"
        finally:
            hub.runbus("stop")


def test_the_readme_reaches_a_hub_from_a_laptop(offline, hub, tmp_path):
    token = run_command(["sh", "-c", inline("runbus token create")], hub.env).out.strip()
    (laptop := tmp_path / "laptop").mkdir()
    with Sshd(tmp_path / "sshd") as sshd:
        # ssh finds its own files through the account, and not through HOME.
        (laptop / "known_hosts").write_text(f"[127.0.0.1]:{sshd.port} {sshd.public_key}\n")
        ssh = [need("ssh"), "-F", os.devnull, "-p", str(sshd.port), "-i", str(sshd.identity)]
        ssh += ["-oHostName=127.0.0.1", f"-oUserKnownHostsFile={laptop}/known_hosts", "-oUser=" + sshd.user]
        script = FROM_A_LAPTOP.replace("...", token)
        # Here both machines share one loopback, so the hub cannot have the laptop's port.
        script = script.replace("127.0.0.1:7411 me@", hub.url.removeprefix("http://") + " ")
        done = run_command(
            ["sh", "-ec", f'ssh() {{ {shlex.join(ssh)} "$@" >/dev/null 2>&1; }}\n{script}'],
            {"HOME": str(laptop), "PATH": hub.env["PATH"]},
        )
    assert done.status == 0 and f"pid {hub.process.pid}," in done.out, done.err


def test_the_python_client_example_runs(hub):
    done = run_command([sys.executable, "-c", block("docs/api.md", "python", "JoinedClient")], hub.env)
    assert (done.err, done.out) == ("", "test_login\n['tool-read']\n")


def test_the_settings_that_the_manual_shows_are_the_defaults(tmp_path):
    (tmp_path / "config.toml").write_text(block("docs/operations.md", "toml", "[limits]"))
    assert read_settings(tmp_path) == Settings()


def command_lines(page):
    """The operator's commands that a page shows. The reference leaves `runbus` out in its tables."""
    text = page.read_text()
    lines = re.findall(r"`runbus ([a-z][^`]*)`", text) + re.findall(
        r"^runbus ([a-z].*)", "".join(blocks(page, "sh")), re.M
    )
    if page.name == "commands.md":
        for table in re.findall(r"\| Command \|.*?(?:\n\n|\Z)", text, re.DOTALL):
            for cell in re.findall(r"^\| (`.*?) \| ", table, re.M):
                lines += re.findall(r"`([^`]+)`", cell)
    return [re.split(r" -- | #", line)[0] for line in lines]


def test_the_manual_shows_only_commands_and_flags_that_exist():
    wrong = []
    for page in PAGES:
        for line in command_lines(page):
            command, _ = resolve(line.split())
            known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
            # A group that is left over did not know the next word. Only `invite` works by itself.
            stray = isinstance(command, click.Group) and not command.invoke_without_command
            if stray or set(re.findall(r"--[a-z-]+", line)) - known - {"--help"}:
                wrong.append((page.name, line))
    assert wrong == []


def test_the_reference_has_every_command():
    shown = {resolve(line.split())[0] for line in command_lines(ROOT / "docs/commands.md")}
    assert [command.name for command in every_command() if command not in shown] == []


def test_the_routes_and_metrics_that_the_manual_names_are_the_hubs(hub):
    def shape(path):
        return re.sub(r"\{\w+\}", "{}", path)

    paths = set(map(shape, hub.http("GET", "/schema/openapi.json")[1]["paths"]))
    paths |= {shape(it.path_format) for it in make_app().routes if it.scope_type == "websocket"}
    named = re.findall(r"`(?:[A-Z]+ )?(/v1/[\w/{}-]+)", "".join(page.read_text() for page in PAGES))
    assert len(named) > 10 and set(map(shape, named)) <= paths
    with hub.response("GET", "/metrics", token=hub.token("prometheus")) as response:
        served = re.findall(r"# TYPE (runbus_\w+)", response.read().decode())
    assert set(re.findall(r"`(runbus_\w+)`", (ROOT / "docs/operations.md").read_text())) == set(served)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_testing_pages_example_passes(api, new_agent):
    defined = {}
    exec(block("docs/testing.md", "python", "new_agent"), defined)
    defined["test_a_note_reaches_the_log"](api, new_agent)
