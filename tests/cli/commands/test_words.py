"""What the hub tells a person: agents by label and run, whole sentences, and commands that run as printed."""

import ast
import itertools
import re
import shlex

import click
import pytest

from runbus.cli.main import runbus
from runbus.cli.shell.command_line import resolve
from runbus.rules.wakes import Binding
from support.hub import note, refused
from support.party import Party
from support.programs import ROOT
from support.waiting import until

HOLE = "\0"
VERBS = "|".join(runbus.list_commands(click.Context(runbus)))
# In backticks, or else from a colon or a line's start to the line's end.
OFFER = re.compile(rf"`runbus ([a-z][^`]*)`|(?:^|: |{HOLE})runbus ((?:{VERBS})\b[^`\n]*)$", re.M)


def offers(text):
    return [quoted or bare for quoted, bare in OFFER.findall(text)]


def spellings(node):
    """Each text that an expression can be, with a hole for every value that only a run can tell."""
    if isinstance(node, ast.Constant):
        return [str(node.value)]
    if isinstance(node, ast.JoinedStr):
        return ["".join(parts) for parts in itertools.product(*map(spellings, node.values))]
    if isinstance(node, ast.IfExp):
        return spellings(node.body) + spellings(node.orelse)
    return spellings(node.value) if isinstance(node, ast.FormattedValue) else [HOLE]


def texts(node):
    """The strings in a piece of source, less its docstrings."""
    if isinstance(node, ast.JoinedStr | ast.Constant):
        yield from spellings(node)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def parses(words):
    command, depth = resolve(words)
    if isinstance(command, click.Group) and not command.invoke_without_command:
        return False
    try:
        command.make_context("runbus", words[depth:])
    except click.exceptions.Exit:  # it asks for help
        return True
    except click.UsageError:
        return False
    return True


def is_whole(line):
    """A capitalised word is for the reader to fill in. A hole is a value, a choice, or optional flags."""
    line = re.sub(r"(?<= )[A-Z]+\b(?!=)|\.\.\.", "1", re.sub(r"--env \w+", "--env K=V", line))
    first, *rest = line.split(HOLE)
    return any(
        parses(shlex.split(first + "".join(map(str.__add__, fills, rest)), comments=True))
        for fills in itertools.product(("1", "admin", ""), repeat=len(rest))
    )


def test_every_command_that_the_source_offers_is_whole():
    folders = ("actors", "agent", "cli", "client", "node", "rules", "services", "store", "transport")
    offered = {
        (str(path.relative_to(ROOT)), re.split(" [|>] | && ", line)[0])
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        for text in texts(ast.parse(path.read_bytes()))
        for line in offers(text)
    }
    assert len(offered) > 100
    assert sorted(f"{path}: {line!r}" for path, line in offered if not is_whole(line)) == []


@pytest.fixture
def party(hub):
    """With a second run open, so that a command which leaves out its run fails."""
    Party(hub)
    return Party(hub, wake=True)


def follow(hub, text):
    assert offers(text), text
    for line in offers(text):
        done = hub.runbus(*shlex.split(line))
        assert done.status == 0, line + done.err


def test_warnings_name_label_and_run_and_their_commands_run_as_printed(hub, party):
    killed, lapsed = (hub.puppet(party.run, label=label) for label in ("builder", "lapsed"))
    until(killed.processes)[0].terminate()
    hub.becomes(killed.name, "exited")
    hub.client.regrant(lapsed.name, seconds=1)
    moved = party.wakeable("window")
    moved.bind(Binding("s2"))
    hub.client.change_wakes(party.run, paused=True)
    until(lambda: hub.client.agent(lapsed.name).grant.problem)

    warnings = hub.client.status().warnings
    assert [each.partition(". ")[0].partition(" at ")[0] for each in warnings] == [
        f"builder in {party.run} ({killed.name}) has exited",
        f"window in {party.run} ({moved.name}) is suspended",
        f"lapsed in {party.run} ({lapsed.name}) can send no mail: its grant expired",
        f"The wakes of {party.run} are paused, with 0 wakes held",
    ]
    assert " has exited. A signal ended it" in warnings[0]
    for warning in warnings:
        follow(hub, warning)
    assert hub.client.status().warnings == warnings[:1]


def test_a_spent_wake_budget_is_refilled_by_the_command_that_is_offered(hub, party):
    sender, _ = party.join(), party.wakeable("a")
    for _ in range(101):
        sender.send(note("t", "a"))
    follow(hub, *hub.client.status().warnings)
    assert hub.client.status().warnings == []


def test_sends_and_refusals_name_label_and_run_and_their_commands_run_as_printed(hub, party):
    member, agent = party.join("window"), hub.puppet(party.run, label="builder")
    window, builder = f"window in {party.run} ({member.name})", f"builder in {party.run} ({agent.name})"
    assert f"  to {window}: host-stored" in hub.runbus("send", "--run", party.run, "--to", "window", "t").out
    assert refused(hub.client.preview, note("t", "window"), party.run).message.startswith(window)
    assert refused(hub.client.stop_agent, "window").message.startswith(window)
    assert refused(hub.client.resume_agent, "builder").message.startswith(builder)
    assert refused(hub.client.revoke_agent, "builder").message.startswith(builder)
    follow(hub, refused(hub.client.wait, party.run, type="cost", timeout=0).message)

    _, *obstacles = refused(hub.client.close_run, party.run).message.split("\n  ")
    assert obstacles[0].startswith(window) and obstacles[1].startswith(builder) and window in obstacles[2]
    for obstacle in obstacles:
        follow(hub, obstacle)
    assert refused(hub.client.send, note("t", "builder"), party.run).message.startswith(
        f"{builder} has stopped"
    )
    assert hub.client.close_run(party.run).state == "closed"
