"""The environment that a node gives an agent."""

from dataclasses import replace

import pytest

from runbus.rules.link.launches import Start, Tail
from support.processes import variables
from support.programs import need

REPORT = ("sh", "-c", "env -0 >env")
EXPORTS = {
    "bash": (".bash_profile", 'export KEY="a b=c" CLAUDECODE=1 RUNBUS_TOKEN=t'),
    "zsh": (".zshrc", 'export KEY="a b=c" CLAUDECODE=1 RUNBUS_TOKEN=t'),
    "tcsh": (".login", 'setenv KEY "a b=c"'),
    "fish": (".config/fish/config.fish", 'status is-interactive; and set -x KEY "a b=c"'),
    "sh": (".profile", 'export KEY="a b=c"; exec bash'),
}


@pytest.mark.parametrize("shell", EXPORTS)
def test_an_agent_has_what_a_noisy_login_shell_exports(node, shell):
    node.env["SHELL"] = need(shell)
    name, line = EXPORTS[shell]
    (node.home / name).parent.mkdir(parents=True, exist_ok=True)
    (node.home / name).write_text(f"printf 'Welcome\\377'\n{line}\n")
    node.connect().call(Start(node.record(*REPORT), 1))
    env = variables(node.home / "env")
    assert env["KEY"] == "a b=c" and not env.keys() & {"CLAUDECODE", "RUNBUS_TOKEN"}


def test_a_login_shell_that_fails_is_named_in_the_log(node, helper):
    (node.home / ".profile").write_text("exit 1\n")
    helper.call(Start(node.record(*REPORT), 1))
    assert helper.exited().exit_code == 0
    assert variables(node.home / "env")["HOME"] == str(node.home)
    assert "login shell" in helper.call(Tail("ada", 5))


def test_an_agent_is_told_of_its_own_terminal_and_not_of_the_launching_one(node, helper):
    need("tmux")
    shell = {"TERM": "xterm-kitty", "KITTY_WINDOW_ID": "1", "COLUMNS": "80", "KEY": "value"}
    helper.call(Start(replace(node.record(*REPORT, headless=False), from_shell=True), 1, {}, shell))
    env = variables(node.home / "env")
    assert {name: env.get(name) for name in shell if name in env} == {
        "TERM": "screen-256color",
        "KEY": "value",
    }


def test_an_agent_does_not_start_without_the_shells_environment_that_it_was_promised(node, helper):
    record = replace(node.record(*REPORT), from_shell=True)
    failed = helper.call(Start(record, 1))
    assert (failed.state, failed.exit_code) == ("exited", None) and "shell" in failed.detail
    helper.call(Start(record, 2, {}, {"KEY": "value"}))
    assert variables(node.home / "env")["KEY"] == "value"
