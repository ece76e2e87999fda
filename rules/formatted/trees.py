"""Makes the tree of a text, within a limit on CPU time. What takes longer is shown with less formatting.

Run as a program, it answers each line of JSON, `[text, file name or null]`, with a line that holds the tree.
"""

import json
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Optional

from .blocks import block, split
from .diffs import of_diff
from .markdown import TooDeep, of_markdown
from .nodes import Node, Tree

CPU_SECONDS = 0.2  # for a text's structure, and as much again for the colours of its code


class _OutOfTime(BaseException):
    """Not an `Exception`, so that no library catches it."""


def of_text(text: str) -> Tree:
    """Return the tree of a message, or of any other prose."""

    def parse() -> Tree:
        return [it for part in split(text) for it in (of_markdown(part) if isinstance(part, str) else [part])]

    try:
        tree = _within(CPU_SECONDS, parse) or [block(text)]
    except TooDeep:
        return [block(text)]
    return _highlight(tree)


def of_file(name: str, text: str) -> Tree:
    """Return the tree of a file, whose name says whether it is prose, a diff or code."""
    if name.lower().endswith((".md", ".markdown")):
        return of_text(text)
    if name.lower().endswith((".diff", ".patch")):
        return [of_diff(text)]
    from .highlight import language_of

    return _highlight([block(text, language_of(name))])


def _highlight(tree: Tree) -> Tree:
    if labelled := [each for each in _nodes(tree) if "label" in each]:
        from .highlight import highlighted, lexer_for

        # Languages are loaded before the clock starts, since an import must not be cut short.
        lexers = [lexer_for(each.get("label", "")) for each in labelled]

        def colour() -> None:
            for node, lexer in zip(labelled, lexers):
                if lexer and len(node["children"]) == 1 and isinstance(code := node["children"][0], str):
                    node["children"] = highlighted(code, lexer)

        _within(CPU_SECONDS, colour)
    return tree


def _nodes(tree: Tree) -> Iterator[Node]:
    for each in tree:
        if not isinstance(each, str):
            yield each
            yield from _nodes(each["children"])


def _within(seconds: float, work: Callable[[], Optional[Tree]]) -> Optional[Tree]:
    """Return what `work` does, or None once it has used this much CPU time.

    Only a signal stops a regular expression, and only the main thread gets one. Other threads have no limit.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()

    def stop(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGVTALRM, stop)
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            return work()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _OutOfTime:
        return None


def _serve() -> None:
    for line in sys.stdin:
        text, name = json.loads(line)
        tree = of_text(text) if name is None else of_file(name, text)
        print(json.dumps(tree, separators=(",", ":")), flush=True)


if __name__ == "__main__":
    _serve()
