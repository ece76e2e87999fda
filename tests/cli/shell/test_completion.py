"""Tab, in real shells."""

import pytest

from support.programs import need
from support.screen import Screen

SHELLS = {
    "bash": (["--norc"], 'eval "$(runbus completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -u -D; eval "$(runbus completion zsh)"'),
    "fish": (["--no-config"], "set fish_autosuggestion_enabled 0; runbus completion fish | source"),
}


def offered(hub, line, **env):
    words = {"COMP_WORDS": f"runbus {line}", "COMP_CWORD": str(line.count(" ") + 1)}
    done = hub.runbus(env={"_RUNBUS_COMPLETE": "bash_complete", **words, **env})
    assert (done.status, done.err) == (0, "")
    return done.out.replace("plain,", "").split()


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_runs_and_agents(shared, room, shell):
    flags, setup = SHELLS[shell]
    shared.puppet(room, label="scout")
    with Screen([need(shell), *flags], shared.env) as screen:
        screen.enter(f"{setup}; echo set''up")
        screen.expect("setup")
        line = ""
        for typed, rest in (("runbus sen", "d"), (f"--run {room[:-1]}", room[-1]), ("--to sco", "ut")):
            screen.type(typed + "\t")
            screen.expect((line := f"{line}{typed}{rest} ").rstrip(), screen.cursor_line)


def test_agents_come_from_the_run_on_the_line_and_nodes_from_the_hub(shared, room):
    agent = shared.puppet(room, label="scout")
    empty = shared.client.create_run(f"{room}-empty").name
    assert offered(shared, f"agent stop --run {room} ") == ["scout", agent.name]
    assert offered(shared, f"send --run {empty} --to ") == ["operator"]
    assert offered(shared, "launch --env UNSET --node ") == offered(shared, "node login ") == ["local"]
    assert offered(shared, "node add a b --identity x") == ["file,x"]


def test_completion_is_silent_without_a_controller_or_a_command(shared, tmp_path):
    assert offered(shared, "log --run ", RUNBUS_STATE_DIR=str(tmp_path)) == []
    assert offered(shared, "--version nonsense ") == []
