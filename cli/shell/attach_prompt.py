"""The prompt of `attach`. It releases the terminal while a command runs, so commands work as in a shell."""

import asyncio
import shlex
import signal
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress

from click.shell_completion import split_arg_string
from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app, in_terminal
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.styles import Style

from ...rules.refusal import Refusal
from ...rules.text.wrapper import printable
from ..main import runbus
from ..ui.output import Part, complain, hint, say
from ..ui.words import tally
from .attach_feed import Feed
from .attach_history import open_history
from .attach_session import AttachSession, session_group
from .candidates import candidates
from .command_line import split, without_program

_STYLE = Style.from_dict({"run": "bold ansicyan", "alarm": "bold noreverse bg:ansired ansiwhite"})
_FRAME_SECONDS = 0.03


def run_prompt(session: AttachSession) -> None:
    feed, pending = Feed(), deque[list[Part]]()
    prompt = PromptSession[str](
        lambda: [("class:run", printable(session.run.name) if session.run else "runbus"), ("", "> ")],
        history=open_history(),
        auto_suggest=AutoSuggestFromHistory(),
        completer=_Completer(session),
        complete_while_typing=False,
        complete_in_thread=True,
        reserve_space_for_menu=6,
        bottom_toolbar=lambda: _status_bar(session, feed),
        style=_STYLE,
        enable_suspend=True,
    )

    def start_feed() -> None:
        prompt.app.create_background_task(_show_feed(session, feed, pending))

    hint("`help` lists the commands, `use RUN` picks a run, Tab completes, and Ctrl-D leaves.")
    while not session.leaving:
        try:
            text = prompt.prompt(pre_run=start_feed)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        _run_lines(session, text)
        feed.refresh()


def _run_lines(session: AttachSession, text: str) -> None:
    """Run the commands in `text`, of which a paste may hold several, until one fails."""
    try:
        for words in list(split(text.split("\n"))):
            if session.execute(words) or session.leaving:
                return
    except Refusal as refusal:
        complain(refusal.message)
    except KeyboardInterrupt:
        say()
    except SystemExit as ending:  # `demo` takes Ctrl-C this way
        if ending.code != 128 + signal.SIGINT:
            raise


async def _show_feed(session: AttachSession, feed: Feed, pending: deque[list[Part]]) -> None:
    """Print the feed above the prompt. It can be cancelled at any await, so lines wait in `pending`."""
    loop, changed = asyncio.get_running_loop(), asyncio.Event()

    def notify() -> None:
        with suppress(RuntimeError):  # that prompt has ended, and the next one looks for itself
            loop.call_soon_threadsafe(changed.set)

    feed.notify = notify
    while True:
        changed.clear()
        pending += [it.line for it in feed.take() if not it.event or session.shows(it.event)]
        if pending:
            async with in_terminal():
                while pending:
                    say(*pending.popleft())
        get_app().invalidate()
        await asyncio.sleep(_FRAME_SECONDS)  # a burst is drawn in batches, and typing stays responsive
        await changed.wait()


def _status_bar(session: AttachSession, feed: Feed) -> StyleAndTextTuples:
    """Return the status bar. What needs a human comes first, since a narrow terminal cuts the end."""
    cells: list[tuple[object, str]] = []
    if feed.problem or not feed.summary:
        cells.append((feed.problem, feed.problem or "connecting"))
    else:
        hub, unread = feed.summary.status, feed.summary.unread
        if hub.warnings:
            cells.append((True, f"{len(hub.warnings)} to look at: status"))
        nodes = [node.state for node in hub.nodes if node.state != "lost"]
        up = nodes.count("connected")
        agents = Counter(
            it.shown_state if it.presence == "gone" else it.presence
            for it in feed.summary.agents
            if session.run_id in (None, it.run_id)
        )
        cells += [
            (False, f"{unread:,} unread"),
            (up < len(nodes), f"nodes {up}/{len(nodes)}"),
            (agents["approval"], f"agents: {tally(agents) or 'none'}"),
        ]
    if session.feed != "on":
        cells.append((False, f"feed {session.feed}"))
    bar: StyleAndTextTuples = []
    for alarming, text in cells:
        bar += [("", "|"), ("class:alarm" if alarming else "", f" {printable(text)} ")]
    return bar[1:]


class _Completer(Completer):
    def __init__(self, session: AttachSession) -> None:
        self._attached = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        incomplete = document.get_word_before_cursor(WORD=True)
        before = document.current_line_before_cursor.removesuffix(incomplete)
        words = without_program(split_arg_string(before))
        words = words[1:] if words[:1] == ["help"] else words
        roots = [session_group, runbus]
        if words:
            roots = [session_group if words[0] in session_group.commands else runbus]
        found = [it for root in roots for it in candidates(words, incomplete, self._attached.run_id, root)]
        typed = (
            incomplete.partition("=")[2] if incomplete.startswith("--") and "=" in incomplete else incomplete
        )
        for it in found:
            if it.type == "plain":
                yield Completion(it.value, -len(typed), display_meta=it.help)
                continue
            paths = PathCompleter(only_directories=it.type == "dir")
            for path in paths.get_completions(Document(typed), complete_event):
                yield Completion(shlex.quote(typed + path.text), -len(typed), printable(path.display_text))
