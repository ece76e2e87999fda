"""Finds where a unified diff ends and what each of its lines is, in time linear in its length."""

import re
from itertools import groupby

from .ansi import without_colours
from .nodes import Node, Tree, lines_of, with_lf

_OPENING = re.compile(r"diff (--git|--cc|-[a-zA-Z]+) \S")
_HEADER = re.compile(
    r"(index|old mode|new mode|(new|deleted) file mode|(dis)?similarity index|(rename|copy) (from|to)"
    r"|Binary files) |GIT binary patch"
)
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@|@@( |$)")
_BINARY = re.compile(r"(literal|delta) \d+$")
# A line past its hunk's count, as in a diff that was typed. A bullet or a rule there is prose.
_UNCOUNTED = re.compile(r"[+\\]|-(?!-| \S)| +\S")
_STYLES = {"+": "added", "-": "removed"}
_LINES_IN_A_SPAN = 100


def bare(line: str) -> str:
    """Return a line without its end and its colours."""
    return without_colours(line).rstrip("\r\n")


def diff_styles(lines: list[str], start: int) -> list[str]:
    """Return the style of each line of the diff that begins at `start`, or nothing. The lines are `bare`."""
    styles: list[str] = []
    while (at := start + len(styles)) < len(lines):
        line = lines[at]
        if _OPENING.match(line) or (styles and styles[-1] == "file" and _HEADER.match(line)):
            styles.append("file")
        elif _names_files(lines, at):
            styles += ["file", "file"]
        elif hunk := _HUNK.match(line):
            styles += ["hunk", *_hunk_styles(lines, at + 1, hunk)]
        elif styles and _BINARY.match(line):
            end = next((n for n in range(at, len(lines)) if not lines[n]), len(lines) - 1)
            styles += [""] * (end + 1 - at)
        else:
            break
    return styles


def _names_files(lines: list[str], at: int) -> bool:
    return lines[at].startswith("--- ") and at + 1 < len(lines) and lines[at + 1].startswith("+++ ")


def _hunk_styles(lines: list[str], start: int, hunk: "re.Match[str]") -> list[str]:
    counted = hunk[3] is None
    old, new = (int(each or 1) for each in hunk.group(1, 2)) if counted else (len(lines), len(lines))
    end = start
    while end < len(lines):
        line = lines[end]
        if old > 0 or new > 0:
            if line[:1] not in " +-\\" or (not counted and _names_files(lines, end)):
                break
        elif not _UNCOUNTED.match(line):
            break
        old -= line[:1] in " -"  # an empty line is context that lost its space
        new -= line[:1] in " +"
        end += 1
    while (old > 0 or new > 0) and end > start and not lines[end - 1]:
        end -= 1
    return [_STYLES.get(line[:1], "") for line in lines[start:end]]


def of_diff(text: str) -> Node:
    """Return the node of a diff. Its `text` is the patch as `git apply` takes it."""
    shown = [with_lf(line).removesuffix("\n") for line in lines_of(without_colours(text))]
    styles: list[str] = []
    while len(styles) < len(shown):
        styles += diff_styles(shown, len(styles)) or [_STYLES.get(shown[len(styles)][:1], "")]
    children: Tree = []
    for (style, _), group in groupby(range(len(shown)), lambda n: (styles[n], n // _LINES_IN_A_SPAN)):
        children.append(Node(kind="span", style=style, children=["".join(f"{shown[n]}\n" for n in group)]))
    return Node(kind="diff", text=_patch(text), children=children)


def _patch(text: str) -> str:
    """Undo what a diff suffers in a message: colours, a lost last line end, and CRLF on git's own lines."""
    if text.startswith("\x1b"):  # otherwise a code is part of the file
        text = without_colours(text)
    if text.partition("\n")[0].endswith("\r"):
        text = with_lf(text)
    return text if text.endswith("\n") else f"{text}\n"
