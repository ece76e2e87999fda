"""The commands and code that the README and the manual show are run as they stand."""

import re
import shlex
import shutil
import sys

import pytest

from runbus.transport.http.settings import Settings, read_settings
from support.hub import Hub, run_command
from support.model import Call
from support.programs import ROOT, need
from support.runtimes import Runtime
from support.site import PATIENCE
from support.sshd import Sshd
from support.waiting import until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def block(page, language, containing):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (found,) = (each for each in blocks if containing in each)
    return found


def install(runtime, home, folder):
    """The runtime as a program in `folder`, which comes first on every PATH, so that no other is found."""
    program = folder / runtime.name
    settings = [f"{name}={value}" for name, value in runtime.env.items() if name not in ("PATH", "HOME")]
    shutil.copytree(runtime.home, home, dirs_exist_ok=True)
    program.write_text(f'#!/bin/sh\nexec {shlex.join(["env", *settings, *runtime.command])} "$@"\n')
    program.chmod(0o700)
    (home / ".profile").write_text(f'PATH="{folder}:$PATH"\n')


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

        # tests/cli/test_demo.py covers the first line, which installs runbus.
        lines = block("README.md", "sh", "runbus launch").splitlines()[1:]
        user = sshd.target.partition("@")[0]
        try:
            for line in lines:
                done = run_command(
                    ["sh", "-c", line.replace("me@", f"{user}@")], hub.env, cwd=codex.workspace
                )
                assert done.status == 0, f"{line}\n{done.out}{done.err}{hub.client.directory()}"
            until(lambda: list(hub.states("fix-auth").values()) == ["session-included"] * 2, PATIENCE)
            assert hub.client.finish("fix-auth").state == "closed"
        finally:
            hub.runbus("stop")


def test_the_python_client_example_runs(hub):
    done = run_command([sys.executable, "-c", block("docs/api.md", "python", "JoinedClient")], hub.env)
    assert (done.err, done.out) == ("", "test_login\n['tool-read']\n")


def test_the_settings_that_the_manual_shows_are_the_defaults(tmp_path):
    (tmp_path / "config.toml").write_text(block("docs/operations.md", "toml", "[limits]"))
    assert read_settings(tmp_path) == Settings()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
