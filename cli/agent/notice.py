"""`runbus-agent notice`, for a runtime's hooks: who the agent is, its brief, and how much mail waits.

Of other agents' text it quotes only the titles of the agent's own tasks, in the wrapper. Whatever goes wrong,
it ends soon with status 0, so it never costs a turn.
"""

import json
import os
import sys
import threading
from contextlib import suppress
from select import select
from shlex import quote
from typing import Any, Optional

from ...agent import briefs
from ...agent.caller import LocalCaller
from ...agent.mailbox import unshown
from ...agent.verbs import BRIEFING, CHECKOUT_GUIDE, Output, introduction
from ...node.adapters import first_prompt, subagents
from ...node.layout import LaunchFolder, Spool
from ...rules.refusal import Refusal

_INPUT_SECONDS = 0.5
_GATHER_SECONDS = 1
# A user's own window may have turned the server off, and then pays this at each start.
_SERVER_SECONDS = 2
_LAUNCHED_SERVER_SECONDS = 10
_START = "SessionStart"
# OpenCode keeps this text in its instructions, so it must stay true.
_CLAIMED = "When your conversation was last resumed or compacted, you had claimed:"
# On other events, and above all at the end of a turn, a runtime may take output as a reason to go on.
_BETWEEN_TURNS = ("UserPromptSubmit", "BeforeAgent")


def notice(caller: LocalCaller, form: str) -> Optional[Output]:
    hook = _hook_input()
    event, conversation = hook.get("hook_event_name", _START), hook.get("session_id")
    if form != "text":
        caller = caller._replace(runtime=form, conversation=str(conversation) if conversation else None)
    if form == "claude" and hook.get("source") in ("startup", "resume"):
        first_prompt.hold(caller.folder(), _LAUNCHED_SERVER_SECONDS if caller.spool else _SERVER_SECONDS)
    lines: list[Output] = []
    worker = threading.Thread(target=_gather, args=(caller, hook, lines), daemon=True)
    worker.start()
    worker.join(_GATHER_SECONDS + (briefs.CLAIMS_SECONDS if caller.spool and event == _START else 0))
    ready = list(lines)
    if not ready:
        return None
    text = "runbus: " + " ".join(each.text for each in ready)

    def shown() -> None:
        for each in ready:
            if each.shown:
                each.shown()

    if form in ("text", "opencode"):
        return Output({"text": text}, text, shown)
    document = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}
    return Output(document, json.dumps(document), shown)


def _program(runtime: Optional[str]) -> str:
    """Return how the agent's shell can run this program. Codex uses a login shell, which may reset PATH."""
    paths = (os.path.abspath(f"{folder}/runbus-agent") for folder in os.get_exec_path())
    found = next((path for path in paths if os.access(path, os.X_OK)), None)
    if found and runtime != "codex":
        return "runbus-agent"
    return quote(os.path.abspath(sys.argv[0]) if os.path.isfile(sys.argv[0]) else found or "runbus-agent")


def _hook_input() -> dict[str, Any]:
    """Read the hook's JSON input, if any. Run by hand, standard input may be a terminal or an idle pipe."""
    raw = b""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        while not os.isatty(0) and select([0], [], [], _INPUT_SECONDS)[0] and (more := os.read(0, 1 << 20)):
            raw += more
        return {**json.loads(raw)}
    return {}


def _gather(caller: LocalCaller, hook: dict[str, Any], lines: list[Output]) -> None:
    """Append the notice's lines. The identity is first and from disk, so it shows even with no hub."""
    event = hook.get("hook_event_name", _START)

    def say(text: str) -> None:
        lines.append(Output(None, text))

    with suppress(Refusal, OSError):
        # On any event, finding the identity ties the conversation to it, for when it is resumed.
        me = caller.mailbox().whoami() if caller.spool else caller.identity()
        if not me.run or event not in (_START, subagents.EVENT, *_BETWEEN_TURNS):
            return
        mailbox = caller.mailbox()
        reads = subagents.SubagentReads(mailbox.scratch())
        if hook.get("agent_id"):
            reads.add(subagents.read_in(hook))
            return
        chosen = f" --as {me.name}" if caller.chosen and not caller.spool else ""
        # The sandbox of Codex keeps a joined agent's commands from the hub.
        program = None if caller.runtime == "codex" and not caller.spool else _program(caller.runtime)
        if event == _START:
            guide = f"`{program} prompt{chosen}`" if program else "The runbus tool `join`"
            say(f"{introduction(me.name, me.label, me.run)} {guide} explains your mail.")
            if caller.spool:
                say(BRIEFING)
                if os.path.exists(LaunchFolder(Spool(os.path.abspath(caller.spool))).checkout_ready):
                    say(CHECKOUT_GUIDE)
                if told := briefs.brief(mailbox.whoami()):
                    say(f"{told}\n")
        if read_by_subagents := reads.take():
            say(f"{read_by_subagents} The runbus tool `read` shows each again.")
        if event == subagents.EVENT:
            return
        count = len(mailbox.inbox()) if caller.spool else mailbox.client.unread()
        count += len(unshown.messages(mailbox))
        if count:
            amount = "1 unread message" if count == 1 else f"{count:d} unread messages"
            by_shell = f"`{program} inbox{chosen}`, or " if program else ""
            listing = f"List them with {by_shell}the runbus tool `inbox`."
            say(f"{'You have' if lines else f'you ({me.name}) have'} {amount}. {listing}")
        if refused := mailbox.untold():
            lines.append(refused)
        # Last, since it asks the hub. A new conversation has claimed nothing.
        is_asked = event == _START and hook.get("source") != "startup"
        if is_asked and (claimed := briefs.claims(mailbox, me.name, _CLAIMED)):
            say(claimed)
