import pytest

from runbus.rules.link.checks import Diagnose
from runbus.rules.link.launches import Resolve
from runbus.rules.platform.system import IS_LINUX
from runbus.rules.refusal import Refusal
from support.programs import need

START_UP = {
    "bash-profile": (".bash_profile", '[[ $- == *i* ]] && PATH="$HOME/my tools:$PATH"'),
    "bash-rc": (".bashrc", 'PATH="$HOME/my tools:$PATH"'),
    "tcsh-login": (".login", 'setenv PATH "$HOME/my tools:$PATH"'),
    "tcsh-rc": (".tcshrc", 'if ($?prompt) setenv PATH "$HOME/my tools:$PATH"'),
    "fish-rc": (".config/fish/config.fish", 'status is-interactive; and set -x PATH "$HOME/my tools" $PATH'),
}


def install(folder, name="coder", script=""):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return str(folder / name)


@pytest.mark.parametrize("setting", START_UP)
def test_a_program_is_found_on_the_path_of_a_noisy_interactive_shell(node, setting):
    node.env["SHELL"] = need(setting.split("-")[0])
    name, line = START_UP[setting]
    (node.home / name).parent.mkdir(parents=True, exist_ok=True)
    (node.home / name).write_text(f"printf 'Welcome\\377'\n{line}\n")
    program = install(node.home / "my tools")
    resolved = node.connect().call(Resolve("coder", None, True))
    assert (resolved.program, resolved.workspace) == (program, str(node.home))
    assert resolved.path.startswith(f"{node.home}/my tools:")


ALIASES = {
    "bash": (".bashrc", """alias coder='"$HOME/my tools/real" --model "a b"'"""),
    "zsh": (".zshrc", """alias coder='~/my\\ tools/real --model "a b"'"""),
    "tcsh": (".tcshrc", """alias coder '~/my\\ tools/real --model "a b"'"""),
    "fish": (".config/fish/config.fish", """alias coder '"$HOME/my tools/real" --model "a b"'"""),
}


@pytest.mark.parametrize("shell", ALIASES)
def test_an_alias_stands_for_its_program_and_arguments(node, shell):
    node.env["SHELL"] = need(shell)
    name, line = ALIASES[shell]
    (node.home / name).parent.mkdir(parents=True, exist_ok=True)
    (node.home / name).write_text(f"{line}\n")
    program = install(node.home / "my tools", "real")
    resolved = node.connect().call(Resolve("coder", None, True))
    assert (resolved.program, resolved.arguments) == (program, ["--model", "a b"])


@pytest.mark.parametrize("value", ["KEY=secret sh", "cd /secret && sh", "sh $secret"])
def test_an_alias_that_needs_a_shell_is_refused_and_not_quoted(node, helper, value):
    (node.home / ".profile").write_text(f"alias coder='{value}'\n")
    with pytest.raises(Refusal, match="is an alias") as refused:
        helper.call(Resolve("coder", None, True))
    assert "secret" not in refused.value.message


def test_the_path_is_asked_for_again_only_on_a_miss(node, helper):
    (node.home / ".profile").write_text("echo >>asked\n")
    for _ in range(2):
        helper.call(Resolve("sh", None, True))
    assert (node.home / "asked").read_text() == "\n"
    (node.home / ".profile").write_text('PATH="$HOME/new:$PATH"\n')
    program = install(node.home / "new")
    assert helper.call(Resolve("coder", None, True)).program == program


def test_a_start_up_file_that_hangs_does_not_stop_a_launch(node, helper):
    (node.home / ".profile").write_text("sleep 600\n")
    assert helper.call(Resolve("sh", None, True)).program.endswith("/sh")


def test_paths_are_taken_from_home_and_the_workspace(node, helper):
    program = install(node.home / "work")
    for workspace in ("work", "~/work", str(node.home / "work")):
        assert helper.call(Resolve("./coder", workspace, True)).program == program
    assert helper.call(Resolve("coder", None, True, str(node.home / "work"))).program == program


def test_a_launch_that_cannot_work_is_refused_with_the_way_out(node):
    node.env["PATH"] = str(node.home)
    helper = node.connect()
    for op, words in (
        (Resolve("sh", "nowhere", True), "--workspace"),
        (Resolve("no-such-coder", None, True), "absolute path"),
        (Resolve("/bin/sh", None, False, str(node.home)), "--headless"),
    ):
        with pytest.raises(Refusal, match=words):
            helper.call(op)


def test_diagnose_tries_the_folder(helper):
    checks = {check.name: check for check in helper.call(Diagnose())}
    assert checks["folder"].result == "ok"
    assert checks["python"].detail.startswith(helper.facts.python)


@pytest.mark.skipif(not IS_LINUX, reason="only Linux has systemd")
def test_diagnose_gives_the_fix_when_systemd_ends_processes_at_logout(node):
    install(
        node.home / "systemd", "busctl", 'case "$*" in *KillUserProcesses) echo b true;; *) echo as 0;; esac'
    )
    install(node.home / "systemd", "loginctl", "echo Linger=no")
    node.env["PATH"] = f"{node.home}/systemd:{node.env['PATH']}"
    [check] = [check for check in node.connect().call(Diagnose()) if check.name == "logout"]
    assert check.result == "warning"
    assert "enable-linger" in check.fix
