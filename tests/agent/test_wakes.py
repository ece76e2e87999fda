"""Waking real Claude Code windows that their user started, and that joined."""

import json
import os
import re
import subprocess
import threading
import time
from itertools import count

import psutil
import pytest

from runbus.agent.identity.identity import SavedIdentity
from runbus.agent.wake.hub_queue import HubQueue
from runbus.client.channel import Unreachable
from runbus.client.http import HttpChannel
from runbus.node.adapters.adapter import RuntimeStatus
from runbus.rules.joining import NewInvite
from runbus.rules.wakes import Submitted
from support.hub import BIN, note, refused, run_command
from support.joined import TOOL, local_shell
from support.model import Call, Fail, Shell
from support.party import Party
from support.programs import need
from support.runtimes import Runtime
from support.site import PATIENCE, Gate, Launched, answer, mail_in
from support.waiting import until

pytestmark = pytest.mark.timeout(600)


class User:
    """Someone on the controller's account. Their windows are in a tmux that ends with the test's sandbox."""

    def __init__(self, model, hub, folder):
        self.model, self.client, self.runtime = model, hub.client, Runtime("claude", folder / "user", model)
        self.run = self.client.create_run("work", wake=True).name
        self.env = self.runtime.env | {"RUNBUS_STATE_DIR": str(hub.state)}
        (folder / "bin").mkdir()
        os.symlink(self.runtime.command[0], folder / "bin/claude")
        self.env["PATH"] = f"{folder}/bin:{BIN}:{self.env['PATH']}"
        self._socket, self.numbers = folder / "tmux", count()
        self.cues = {}
        model.script = self._act

    def tool(self, *arguments):
        return run_command([TOOL, *arguments, "--json"], self.env, cwd=self.runtime.workspace)

    def tmux(self, *words):
        command = [need("tmux"), "-S", self._socket, *words]
        return subprocess.check_output(command, env=self.env, cwd=self.runtime.workspace, text=True)

    def _act(self, turn):
        """Each cue is acted on once, when the model first hears it."""
        cue = next((cue for cue in list(self.cues) if cue in turn.fresh), None)
        action = self.cues.pop(cue, None)
        return action(turn) if callable(action) else action


class Window(Launched):
    """Driven like a launched agent, but opened by its user."""

    def __init__(self, user, label, *flags):
        super().__init__(user, label, user.runtime)
        self.user = user
        user.cues[f"join-as-{label}"] = Call("runbus", "join", {"run": user.run, "label": label})
        self.open(*flags)
        self.until(self.server)
        self.until(self._has_tools)
        turns = len(user.model.turns)
        self.enter(f"join-as-{label}")
        self.until(lambda: any(each.label == label for each in user.client.agents(user.run)))
        self.until(lambda: any(f"({label}) in the run" in turn.fresh for turn in user.model.turns[turns:]))

    def _has_tools(self):
        """On a busy machine, the server may start too slowly to be waited for."""
        turns = len(self.user.model.turns)
        self.enter(f"hello-{next(self.user.numbers)}")
        return "mcp__runbus__join" in self.until(lambda: self.user.model.turns[turns:])[-1].tools

    def open(self, *flags):
        self.pane = f"w{next(self.user.numbers)}"
        command = [*self.user.runtime.command, "--allowedTools", "Bash(runbus-agent:*),mcp__runbus", *flags]
        self.pid = int(self.user.tmux("new", "-d", "-P", "-F#{pane_pid}", "-x150", "-s", self.pane, *command))
        self.until(lambda: "❯" in self.screen())  # noqa: RUF001

    def server(self):
        """The command line of its MCP server."""
        children = (each.info for each in psutil.process_iter(["ppid", "cmdline"]))
        lines = (each["cmdline"] or [] for each in children if each["ppid"] == self.pid)
        return next((line for line in lines if "mcp" in line), None)

    def screen(self):
        return self.user.tmux("capture-pane", "-p", "-t", self.pane)

    def press(self, *keys):
        self.user.tmux("send-keys", "-t", self.pane, *keys)

    def takes_a_turn(self):
        """Time enough for an adapter to act: it has to see the turn begin and end."""
        cue, gate = f"turn-{next(self.user.numbers)}", Gate()
        self.user.cues[cue] = lambda turn: gate.hold()
        self.enter(cue)
        self.becomes(presence="busy")
        gate.open()
        self.becomes(presence="idle")


@pytest.fixture
def user(model, hub, tmp_path):
    made = User(model, hub, tmp_path)
    assert made.tool("setup", "claude", "--wake").ok["changes"]
    return made


def test_two_windows_complete_a_question_and_an_answer_with_no_human_step(user, model):
    asker, knower = Window(user, "asker"), Window(user, "knower")
    for window in (asker, knower):
        window.becomes(direct=True, presence="idle")
    user.cues["begin"] = Call("runbus", "send", {"to": ["knower"], "text": "which-port"})
    user.cues["which-port"] = lambda turn: answer(mail_in(turn.fresh)[0][0], "port-8443")
    asker.enter("begin")
    asker.until(lambda: [each.state for each in user.client.receipts(user.run)] == ["session-included"] * 2)
    asker.until(lambda: model.heard("port-8443"))
    for window in (asker, knower):
        window.becomes(presence="idle")
    heard = [(text, turn) for turn in model.turns for _, text in mail_in(turn.fresh)]
    assert [(text, re.findall("join-as-(asker|knower)", turn.whole)[0]) for text, turn in heard] == [
        ("which-port", "knower"),
        ("port-8443", "asker"),
    ]
    assert user.client.run(user.run).wakes.budget == 98

    asker.enter("/exit")
    user.tmux("kill-pane", "-t", knower.pane)
    for window in (asker, knower):
        until(lambda window=window: not user.client.agent(window.name).direct, PATIENCE)
        assert refused(window.direct, "t").code == "no-adapter"


def test_a_pause_and_a_new_session_hold_mail_back_and_a_restart_of_the_hub_does_not(user, model, hub):
    window = Window(user, "a")
    window.becomes(direct=True, presence="idle")
    user.client.change_wakes(user.run, paused=True)
    sent = window.direct("in-the-pause")
    window.takes_a_turn()
    assert (window.state_of(sent), model.heard("in-the-pause")) == ("host-stored", 0)
    hub.restart()
    user.client.change_wakes(user.run, paused=False)
    window.reaches(sent)
    window.until(lambda: model.heard("in-the-pause"))
    window.becomes(presence="idle")

    window.enter("/clear")
    window.becomes(state="suspended")
    sent = window.direct("in-the-new")
    window.takes_a_turn()
    assert (window.state_of(sent), model.heard("in-the-new")) == ("host-stored", 0)
    hub.runbus("agent", "rebind", "a")
    window.reaches(sent)
    window.until(lambda: model.heard("in-the-new"))
    assert "in-the-pause" not in model.turns[-1].whole
    assert (model.heard("in-the-pause"), model.heard("in-the-new")) == (1, 1)


def test_a_window_shows_that_its_turn_failed_and_keeps_its_words(user, model):
    window = Window(user, "a")
    window.becomes(direct=True, presence="idle")
    user.cues["no-credit"] = Fail("billing")
    window.enter("no-credit")
    window.becomes(presence="error")
    assert (window.record.error.failure, window.record.error.words) == ("billing", None)
    held = window.direct("held")
    window.enter("paid")
    window.reaches(held)
    assert "paid" in next(turn for turn in model.turns if "held" in dict(mail_in(turn.fresh)).values()).whole
    window.becomes(presence="idle")
    assert (window.record.last_turn.outcome, window.record.last_turn.words) == ("completed", None)


def test_direct_mail_ends_a_wait_for_someone_else_and_follows_a_move(user, model):
    window = Window(user, "a")
    window.becomes(direct=True)
    for cue, action in {
        "by-tool": Call("runbus", "wait", {"from": "a", "timeout": 3600}),
        "by-shell": Shell("runbus-agent wait --from a"),
    }.items():
        window.becomes(presence="idle")
        user.cues[cue] = action
        window.enter(cue)
        window.until(lambda cue=cue: model.heard(cue))
        window.becomes(presence="busy")
        sent = window.direct(f"urgent-{len(cue)}")
        window.reaches(sent)
        window.until(lambda cue=cue: model.heard(f"urgent-{len(cue)}"))
        assert [id for id, _ in mail_in(model.turns[-1].fresh)] == [sent.id]
        assert (
            f"read tool: id {sent.id}" in model.turns[-1].fresh or f"read {sent.id}" in model.turns[-1].fresh
        )

    user.run = user.client.create_run("other").name
    name, invite = user.client.agent("a").name, user.client.invite(NewInvite(user.run)).invite
    assert user.tool("join", "--as", name, "--invite", invite, "--label", "a").ok["run"] == "other"
    window.becomes(run="other", direct=True)
    window.reaches(window.direct("moved"))


def test_a_window_that_starts_with_a_prompt_has_the_tools_for_it(user, model):
    user.tmux("new", "-d", *user.runtime.command, "go")
    assert "mcp__runbus__join" in until(lambda: model.turns, PATIENCE)[0].tools


def test_setup_without_wake_takes_waking_back(user, model):
    assert user.tool("setup", "claude", "--wake").ok["changes"] == []
    assert user.tool("setup", "codex", "--wake").code == "usage"
    assert user.tool("setup", "claude").ok["changes"]
    window = Window(user, "a")
    assert window.server()[-1] == "mcp"
    assert refused(window.direct, "t").code == "no-adapter"
    assert user.tool("setup", "claude", "--wake").ok["changes"]
    assert user.tool("setup", "claude", "--undo").ok["changes"]
    assert not json.loads((user.runtime.home / ".claude.json").read_text()).get("mcpServers")


def test_a_window_that_skips_permission_prompts_still_asks_its_user_about_mail(user, model):
    settings = user.runtime.home / ".claude/settings.json"
    added = json.loads(settings.read_text())
    assert set(added) == {"hooks", "permissions"} and set(added["permissions"]) == {"allow"}
    assert [rule.partition("(")[0] for rule in added["permissions"]["allow"]] == ["Read"]  # received files
    user.env["IS_SANDBOX"] = "1"  # or Claude Code refuses this mode to root
    accepted = json.dumps({"skipDangerousModePermissionPrompt": True})
    window = Window(user, "a", "--permission-mode", "bypassPermissions", "--settings", accepted)
    window.becomes(direct=True, presence="idle")
    sent = window.direct("unasked")
    window.until(lambda: model.heard("unasked") or user.client.agent("a").presence == "approval")
    assert not model.heard("unasked"), window.screen()
    window.reaches(sent, "adapter-submitted")

    window.until(lambda: "Deny" in window.screen())
    # The dialog ignores a key that comes soon after it opened, or soon after another key.
    window.until(lambda: time.sleep(1.5) or "Deny" not in window.screen() or window.press("Enter"))
    name = user.client.agent("a").name
    window.until(lambda: [each["id"] for each in user.tool("inbox", "--as", name).ok] == [sent.id])
    assert not model.heard("unasked")


def test_of_two_windows_with_one_identity_the_second_gets_its_turn_when_the_first_closes(user, model):
    first = Window(user, "a")
    first.becomes(direct=True, presence="idle")
    user.tmux("set-environment", "-g", "RUNBUS_AGENT", user.client.agent("a").name)
    second = Window(user, "a")
    first.reaches(first.direct("for-the-first"))
    first.until(lambda: model.heard("for-the-first"))
    assert user.client.agent("a").state == "ready"

    first.enter("/exit")
    second.becomes(state="suspended", direct=True)
    user.client.rebind("a")
    second.reaches(second.direct("for-the-second"))
    second.until(lambda: model.heard("for-the-second"))
    assert "for-the-first" not in model.turns[-1].whole


def test_a_launched_agents_server_starts_no_adapter(offline, hub, tmp_path):
    def threads(**env):
        with local_shell(hub, tmp_path, **env).start("mcp", "--wake") as server:
            for id in (1, 2):  # it would start between the answers
                print(
                    json.dumps({"jsonrpc": "2.0", "id": id, "method": "ping"}), file=server.stdin, flush=True
                )
                assert json.loads(server.stdout.readline())["id"] == id
            return psutil.Process(server.pid).num_threads()

    assert (threads(), threads(RUNBUS_SPOOL=str(tmp_path))) == (2, 1)


def test_a_claim_whose_answer_was_lost_is_still_won_and_only_once(offline, hub, monkeypatch):
    party = Party(hub, wake=True)
    sender, member = party.join(), party.join("a")
    desk = HubQueue(
        SavedIdentity(hub.url, member.name, token=member.token), threading.Event(), threading.Event()
    )
    assert desk.bind(RuntimeStatus("s1", "idle", True))
    sent, call = sender.send(note("t", "a")), HttpChannel.call

    def lose_the_answer(*arguments, **options):
        monkeypatch.undo()
        call(*arguments, **options)
        raise Unreachable("unreachable", "The answer was lost.")

    message = desk.due()
    monkeypatch.setattr(HttpChannel, "call", lose_the_answer)
    assert [desk.record(message, Submitted("s1", "uncertain")) for _ in range(2)] == [True, False]
    assert party.receipt(sent).state == "uncertain"
    desk.close()
