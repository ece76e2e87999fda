"""What every runtime tells and takes while nobody is at its terminal. Each test is one start's story."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from runbus.rules.draft import Draft
from support.model import Ask, Delegate, Fail, Shell
from support.site import RUNTIMES, Gate, mail_in

pytestmark = [pytest.mark.parametrize("name", RUNTIMES), pytest.mark.timeout(400)]

TOKENS = ("input", "output", "cache_read", "cache_write")


def runbus(site, *arguments):
    return site.hub.runbus(*arguments, "--json")


def open_request(site, agent, text):
    """Wait until exactly one request is open, and it shows this text. Return its id."""

    def find():
        listed = runbus(site, "approvals").ok
        return listed if len(listed) == 1 and text in listed[0]["detail"] else None

    (request,) = agent.until(find)
    assert request["agent"] == agent.name
    return str(request["id"])


def test_an_approval_is_answered_once_from_either_side(site, model, name):
    runtime = site.runtime(name)
    log = runtime.workspace / "log"
    log.touch()

    def script(turn):
        for _, text in mail_in(turn.fresh):
            if text == "ask":
                return Ask("Which colour?", ["Red", "Teal"])
            return Shell(f"echo {text} | tee -a {log}")
        return None

    def prompted(word):
        agent.becomes(presence="idle")
        agent.direct(word)
        return open_request(site, agent, f"echo {word}")

    def allow_at_terminal():
        # Under ACP the numbers count on after an operator's answer, so that a late one matches nothing.
        agent.press(*re.findall(r'(\d+)\. "Allow"', agent.screen())[-1:], "Enter")

    model.script = script
    agent = site.launch(runtime)

    allowed = prompted("allowed")
    assert runbus(site, "approve", allowed).ok
    agent.until(lambda: log.read_text().split() == ["allowed"])

    denied = prompted("denied")
    assert runbus(site, "approve", allowed).code  # a late answer must not reach this prompt
    assert runbus(site, "deny", denied, "--reason", "not-tonight").ok

    typed = prompted("typed")
    agent.until(lambda: "echo typed" in agent.screen())
    allow_at_terminal()
    agent.until(lambda: "typed" in log.read_text() and runbus(site, "approvals").ok == [])
    assert runbus(site, "deny", typed).code

    raced = prompted("raced")
    agent.until(lambda: "echo raced" in agent.screen())
    with ThreadPoolExecutor() as pool:
        denial = pool.submit(site.hub.client.deny, raced)
        allow_at_terminal()
    agent.becomes(presence="idle")
    won = [] if denial.exception() is None else ["raced"]

    kept = prompted("kept")
    site.hub.kill()
    agent.kill_bridge()
    site.hub.start()
    site.hub.node_becomes("n1", "connected")
    agent.steps_pass()
    assert open_request(site, agent, "echo kept") == kept
    assert runbus(site, "approve", kept).ok
    agent.until(lambda: "kept" in log.read_text())
    assert log.read_text().split() == ["allowed", "typed", *won, "kept"]

    if name in ("claude", "opencode"):  # the others have no tool for it in their default modes
        agent.becomes(presence="idle")
        agent.direct("ask")
        assert runbus(site, "approve", open_request(site, agent, "Which colour?"), "--answer", "Teal").ok
        agent.until(lambda: model.heard("Teal"))


def test_stopped_work_is_shown_and_can_go_on(site, model, name):
    gate, failure = Gate(), []

    def script(turn):
        if "hold-on" in turn.fresh and not model.heard("queued"):
            gate.hold()
        return Fail(failure[0]) if failure else "my last words"

    def notices():
        return [each.body["text"] for each in site.client.log(site.run) if each.agent == "runbus"]

    model.script = script
    agent = site.launch(name, restart="on-failure")

    question = Draft("question", {"text": "Is it done?"}, [agent.name])
    site.client.confirm(question, site.client.preview(question, site.run))
    (notice,) = agent.until(notices)
    assert "my last words" in notice

    for kind, words in (("login", "log"), ("rate-limit", "rate.limit")):
        agent.becomes(presence="idle")
        failure.append(kind)
        agent.direct(f"meets {kind}")
        agent.becomes(presence="error")
        assert re.search(words, runbus(site, "agent", "show", agent.name).ok["detail"], re.I)
        assert [each for each in runbus(site, "status").ok["warnings"] if agent.name in each]
        held = agent.direct(f"held by {kind}")
        agent.reaches(held, "node-stored")
        failure.clear()
        assert runbus(site, "agent", "continue", agent.name).ok
        agent.reaches(held)

    agent.becomes(presence="idle")
    agent.direct("hold-on")
    agent.until(lambda: model.heard("hold-on"))
    agent.becomes(presence="busy")
    queued = agent.direct("queued")
    agent.until(lambda: agent.state_of(queued) in ("node-stored", "adapter-submitted"))
    agent.steps_pass()
    assert runbus(site, "agent", "interrupt", agent.name).ok
    agent.reaches(queued)
    agent.until(lambda: model.heard("queued"))
    agent.becomes(presence="idle")
    gate.open()

    # A reboot: every process of the node ends at once, with no chance to say so.
    doomed = [each for each in psutil.process_iter() if is_on_node(each, agent)]
    for signal in (psutil.Process.suspend, psutil.Process.kill):
        for process in doomed:
            with suppress(psutil.Error):
                signal(process)
    psutil.wait_procs(doomed, 10)
    agent.reaches(agent.direct("after the reboot"))
    agent.until(lambda: model.heard("after the reboot"))
    assert [text for _, text in mail_in(model.turns[-1].whole)].count("queued") == 1
    assert "Is it done?" in model.turns[-1].whole


def is_on_node(process, agent):
    """Whether it is the agent's, or works in the node's folder as its helper, runner or tmux does."""
    with suppress(psutil.Error):
        node = next(each for each in agent.spool.parents if each.name.startswith("node-"))
        return process.environ().get("RUNBUS_AGENT") == agent.name or str(node) in " ".join(process.cmdline())
    return False


def test_tokens_equal_the_models_own_ledger(site, model, name):
    def agree():
        reported = runbus(site, "usage").ok
        return all(
            sum(row[kind] for row in reported) == sum(getattr(each, kind) for each in model.ledger)
            for kind in TOKENS
        )

    model.script = lambda turn: Delegate("sub-task") if "delegate-it" in turn.fresh else None
    agent = site.launch(name)
    agent.takes_turn("delegate-it", model)
    agent.until(lambda: [turn for turn in model.turns if "delegate-it" not in turn.whole])
    agent.until(agree)

    agent.kill_bridge()
    agent.takes_turn("with a new bridge", model)
    if name != "gemini":  # it has no command for that under ACP
        calls = len(model.ledger)
        agent.enter("/compact")
        agent.until(lambda: len(model.ledger) > calls)
    agent.takes_turn("after compaction", model)
    agent.until(agree)

    assert runbus(site, "agent", "restart", agent.name).ok
    agent.takes_turn("after the resume", model)
    agent.until(agree)
    assert len(model.ledger) >= 4
