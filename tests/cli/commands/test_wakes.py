"""Direct mail, a run's wakes, and what a launch says of its adapter."""

import shlex
import subprocess
from dataclasses import replace

import pytest

from runbus.cli.ui.agent_view import show_started
from runbus.rules.wakes import Binding
from support.hub import BIN, note
from support.party import Party
from support.programs import need
from support.screen import Screen
from support.site import Launched, Site


@pytest.fixture
def party(shared):
    return Party(shared)


def test_a_direct_send_shows_what_it_sends_and_needs_confirming(shared, party):
    member = party.wakeable("a")
    send = [
        "send",
        "--run",
        party.run,
        "--to",
        "a",
        "--subject",
        "Now",
        "--direct",
        "--key",
        party.run,
        "--json",
    ]
    unconfirmed = shared.runbus(*send, "one\n\x1b[2Jto: b", input="y\n")
    assert (unconfirmed.status, unconfirmed.code, member.unread()) == (1, "unconfirmed", 0)
    assert unconfirmed.err.splitlines()[1:] == [
        f"  to: a in {party.run} ({member.name}), idle",
        *("  subject:", "    Now", "  body.text:", "    one", "    \\u001b[2Jto: b"),
    ]
    sent = shared.runbus(*send, "--confirm", "go").ok
    assert shared.runbus(*send, "--confirm", "go").ok == sent
    assert (member.due().next.id, member.unread()) == (sent["id"], 1)


def test_a_direct_reply_says_that_its_wake_waits_until_the_run_resumes(shared, party):
    member = party.wakeable()
    asked = member.send(note("May I?", "operator")).id
    assert "paused until" in shared.runbus("run", "wakes", party.run, "--pause").out
    assert "wakes are paused" in shared.runbus("reply", asked, "Yes.", "--direct", "--confirm").err
    _, read, held = shared.runbus("receipts", "--run", party.run).out.splitlines()
    assert "tool-read" in read and "direct" not in read
    assert " direct " in held and "its wake waits" in held
    assert "1, paused" in shared.runbus("run", "show", party.run).out
    wakes = shared.runbus("run", "wakes", party.run, "--resume", "--add", "5", "--json").ok["wakes"]
    assert wakes == {"by_default": False, "budget": 105, "paused": False, "held": 0}
    assert member.due().next.body["text"] == "Yes."


@pytest.mark.parametrize(("answer", "woken"), [("y", True), ("n", False)])
def test_at_a_terminal_a_reply_to_an_idle_agent_offers_to_wake_it(shared, answer, woken):
    party = Party(shared, wake=True)
    member = party.wakeable("a")
    asked = member.send(note("May I?", "operator")).id
    with Screen([BIN / "runbus", "reply", asked, "Go ahead."], shared.env) as screen:
        screen.expect("[y/N]")
        assert "Go ahead." in screen.text() and member.unread() == 0
        screen.enter(answer)
        screen.expect("[status 0]")
    assert (member.unread(), member.due().next is not None) == (1, woken)


def test_a_terminal_is_not_asked_where_waking_is_off_needless_or_declined(shared, party):
    waking = Party(shared, wake=True)
    party.wakeable("idle"), waking.wakeable("idle"), waking.join("plain")
    waking.wakeable("busy").bind(Binding("s1", "busy"))
    lines = [f"--run {party.run} --to idle"]
    lines += [
        f"--run {waking.run} --to {rest}" for rest in ("busy", "idle,plain", "idle --inbox", "idle --json")
    ]
    with Screen(["sh", "-ec", "; ".join(f"runbus send {line} t" for line in lines)], shared.env) as screen:
        screen.expect("[status 0]")
    assert not any(it.direct for run in (party.run, waking.run) for it in shared.client.receipts(run))


def test_in_a_script_mail_to_an_idle_agent_stays_in_its_inbox_and_says_how_to_wake_it(shared):
    party = Party(shared, wake=True)
    member = party.wakeable("a")
    done = shared.runbus("reply", member.send(note("May I?", "operator")).id, "Yes.", "--json")
    assert done.ok["id"] == "operator-1" and member.due().next is None
    said, offered = done.err.split(" To wake it: ")
    assert said == f"a in {party.run} ({member.name}) is idle, and mail in its inbox does not wake it."
    assert shared.runbus(*shlex.split(offered)[1:], "--confirm").status == 0 and member.due().next


def test_looking_at_a_waking_runs_budget_needs_only_an_observer(shared, party):
    run = shared.runbus("run", "create", f"{party.run}-2", "--wake", "--json").ok["name"]
    observer = {"RUNBUS_URL": shared.url, "RUNBUS_TOKEN": shared.token("ada")}
    shown = shared.runbus("run", "wakes", run, env=observer).out
    assert "every agent" in shown and "100 left" in shown


def test_a_suspended_agent_is_shown_with_the_command_that_rebinds_it(shared, party):
    member = party.wakeable()
    member.bind(Binding("s2"))
    preview = shared.runbus("send", "--run", party.run, "--to", member.name, "--direct", "Hello").err
    assert ", suspended\n    Its wake waits until it is ready." in preview
    assert f"runbus agent rebind {member.name}" in shared.runbus("agent", "show", member.name).err
    assert shared.runbus("agent", "rebind", member.name, "--json").ok["state"] == "ready"


def test_events_show_presence(shared, party):
    member = party.wakeable("scout")
    command = [BIN / "runbus", "events", "--run", party.run, "--after", str(shared.client.last_event())]
    member.bind(Binding("s1", "approval"))
    with subprocess.Popen(command, env=shared.env, stdout=subprocess.PIPE, text=True) as events:
        line = events.stdout.readline()
        events.kill()
    assert line.split()[2:] == [party.run, "scout", "waits", "for", "approval"]


@pytest.mark.parametrize("flag", ["--task=Go", "--allow-bus-tools", "--accept-inbound"])
def test_a_runtimes_flags_are_refused_for_a_command_with_no_adapter(shared, room, flag):
    assert (
        shared.runbus("launch", "--run", room, "--node", "local", flag, "--json", "true").code == "no-adapter"
    )


def test_naming_the_adapter_lets_mail_wake_a_runtime_behind_a_wrapper(model, hub, tmp_path):
    need("tmux")
    site = Site(model, hub, tmp_path)
    claude = site.runtime("claude")
    (wrapper := tmp_path / "my-agent").write_text(f'#!/bin/sh\nexec {shlex.join(claude.command)} "$@"\n')
    wrapper.chmod(0o700)
    flags = ["--run", site.run, "--node", "local", "--adapter", "claude", "--json"]
    flags += [f"--env={name}={value}" for name, value in claude.env.items()]
    agent = Launched(site, hub.runbus("launch", *flags, wrapper, cwd=claude.workspace).ok["name"], claude)
    agent.becomes(state="ready", adapter="claude")
    agent.reaches(agent.direct("Wake up."))
    agent.until(lambda: model.heard("Wake up."))


def test_the_generic_adapter_leaves_a_command_alone_whatever_its_name(shared, room, tmp_path):
    (program := tmp_path / "claude").write_text('#!/bin/sh\necho "arguments: $*"\n')
    program.chmod(0o700)
    flags = ["--run", room, "--node", "local", "--headless", "--adapter", "generic", "--json"]
    agent = shared.runbus("launch", *flags, program, "mine").ok
    shared.becomes(agent["name"], "exited")
    assert (agent["adapter"], shared.client.logs(agent["name"])) == ("generic", "arguments: mine\n")


@pytest.mark.parametrize(
    ("facts", "words"),
    [({"state": "starting", "direct": True}, "what it waits for"), ({"direct": False}, "inbox-only")],
)
def test_a_launch_that_cannot_be_woken_says_why_and_where_to_look(shared, room, capsys, facts, words):
    agent = shared.client.agent(shared.puppet(room).name)
    show_started(replace(agent, adapter="codex", headless=False, detail="the reason", **facts))
    printed = capsys.readouterr()
    assert printed.out.endswith(". The reason.\n")
    assert words in printed.err and printed.err.endswith(f"runbus agent terminal {agent.name}\n")


def test_a_launch_names_the_terminal_once(shared, room, capsys):
    agent = shared.client.agent(shared.puppet(room).name)
    detail = f"Open its terminal with `runbus agent terminal {agent.name}`."
    show_started(replace(agent, state="starting", headless=False, detail=detail))
    assert "".join(capsys.readouterr()).count("runbus agent terminal") == 1
