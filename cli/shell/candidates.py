"""Tab completion's candidates, for both the shells and `attach`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import click
from click.shell_completion import CompletionItem, ShellComplete

from ...client import Client
from ...client.mail import PAGE, route
from ...rules.draft import ALL
from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.roster import OWN_RUN, OWNER
from ...rules.shapes import load
from ...rules.states import FINAL
from ...rules.text.wrapper import printable
from ...rules.work.tasks import Task
from ..commands import profiles
from ..main import runbus
from ..ui.message_view import gist
from .command_line import resolve

Candidate = CompletionItem[str]

# A shell puts a candidate on the line unquoted, so only what looks like a name may be one.
_NAME = re.compile(r"\w[\w.@-]*", re.ASCII)
_BY_METAVAR = {"RUN": "run", "AGENT": "agent", "NODE": "node", "FILE": "file", "DIR": "dir"}
_MESSAGE_READERS = ("read", "reply", "thread")
_UNFINISHED = ("claimed", "ready", "waiting", "failed")


def candidates(
    words: list[str], incomplete: str, run: str | None = None, root: click.Command = runbus
) -> list[Candidate]:
    """Return the completions of `incomplete` after `words`. `run` is used if the line names none."""
    command, depth = resolve(words, root)
    for parameter in command.params:
        if kind := _kind(words[:depth], parameter):
            parameter.shell_complete = partial(_complete, kind, run)
    # `--version` would answer, even in the middle of a completion.
    words = [word for word in words if word != "--version"]
    try:
        return ShellComplete(root, {}, "runbus", "").get_completions(words, incomplete)
    except click.UsageError:
        return []


def _kind(path: list[str], parameter: click.Parameter) -> str | None:
    is_argument = isinstance(parameter, click.Argument)
    if is_argument and parameter.name == "name" and path[0] in ("node", "profile") and path[-1] != "add":
        return path[0]
    if parameter.name == "request" and path[0] in ("approvals", "approve", "deny"):
        return "approval"
    if path[:1] == ["task"] and parameter.metavar == "ID":
        return "task"
    if parameter.name == "profile":
        return "profile"
    if (
        path[0] in _MESSAGE_READERS and parameter.name in ("id", "message")
        if is_argument
        else parameter.metavar == "ID"
    ):
        return "message"
    return _BY_METAVAR.get((parameter.metavar or "").strip("[]"))


def _complete(kind: str, run: str | None, ctx: click.Context, incomplete: str) -> list[Candidate]:
    if kind in ("file", "dir"):
        return [CompletionItem(incomplete, kind)]
    given = ctx.params.get("run")
    found: dict[str, str] = {}
    with suppress(Refusal):  # with no controller there is nothing to offer, and nowhere to say so
        found = dict(_look_up(kind, given if isinstance(given, str) and given != OWN_RUN else run, ctx))
    return [
        CompletionItem(value, help=printable(about))
        for value, about in found.items()
        if value.startswith(incomplete) and _NAME.fullmatch(value)
    ]


def _look_up(kind: str, run: str | None, ctx: click.Context) -> Iterable[tuple[str, str]]:
    if kind == "profile":
        return [(name, "") for name in profiles.names()]
    client = Client()
    if kind == "node":
        return [(node.name, node.state) for node in client.nodes()]
    if kind == "approval":
        return [(it.id, f"{it.label or it.agent}: {it.tool}") for it in client.approvals(run)]
    if kind == "run":
        runs = client.runs()
        names = [each.name for each in runs]
        return [(it.name if names.count(it.name) == 1 else it.id, f"{it.state} run {it.name}") for it in runs]
    if kind == "task":
        pages = [route("runs", run or OWN_RUN, "tasks", in_state=it, limit=PAGE) for it in _UNFINISHED]
        tasks = [task for page in pages for task in load(list[Task], client.channel.call("GET", page))]
        return [(it.id, f"{it.state}: {it.title}") for it in tasks]
    if kind == "message":
        newest = client.channel.call("GET", route("feed", run=run, limit=PAGE))
        return [(it.id, gist(it)) for it in load(list[Message], [entry["message"] for entry in newest])]
    agents = [it for it in (client.agents(run) if run else client.directory()) if it.state not in FINAL]
    return [
        *((it.label, f"{it.presence} in {it.run}") for it in agents if it.label),
        *((it.name, it.label or f"{it.presence} in {it.run}") for it in agents),
        *([(OWNER, "the hub's owner"), (ALL, "every agent")] if ctx.command.name == "send" else []),
    ]
