"""Splits a text into prose and fixed-width blocks: fenced code, diffs, and the output of programs."""

import re
from collections.abc import Iterator
from typing import Optional, Union

from .ansi import CODE, coloured
from .diffs import bare, diff_styles, of_diff
from .nodes import Node, lines_of, spans, with_lf

_EXAMINED = 400  # characters of a line, which bounds what a pattern can cost

_FENCE = re.compile(r"( *(?:(?:[-*+]|\d+[.)]) +)?)(`{3,}(?=[^`]*$)|~{3,}(?=[^~^]*$))(.*)")
_BANNER = r"={3,} .* ={3,}$|_{3,} .* _{3,}$|-{3,} Captured .* -{3,}$"
_SUMMARY = re.compile(r"(=+ )?(\d+ [a-z]+(, \d+ [a-z]+)*|no tests ran) in \d[\d.]*s")
_FRAME = r'\s*File ".*", line \d+|\s*(\+ Exception Group )?Traceback \(most recent call last\):'
# A line that only a program writes.
_OUTPUT = re.compile(
    "|".join(
        [
            _FRAME,
            _BANNER,
            r"\s+at \S.*(:\d+\)?|\(Native Method\))$|goroutine \d+ \[|thread '.*' panicked at ",
            # Test runners.
            r"E {3}|> {3}|(FAILED|ERROR|PASSED|SKIPPED|XFAIL) \S+(::|\.py)|\S+::\S+ (PASSED|FAILED|ERROR)",
            r".* \[ *\d+%\]$|\d+ (passed|failed)(, \d+ \w+)* in \d[\d.]*s( \S+)?$|\s*--- (FAIL|PASS): ",
            # Compilers and linters.
            r"\s*\S*[a-zA-Z]\S*:\d+:\d+(:| - ) ?\S|\S+\(\d+,\d+\): |\s*--> \S+:\d+|\s*\d+ \| {2}",
            r"\S+:\d+: (fatal error|error|warning|note|in \S+$|\w+(Error|Exception|Warning))",
            r"\S+: In (member )?function |In file included from |make(\[\d+\])?: \*\*\*|npm (ERR!|error) ",
            # Git's stat, status and log.
            r" ?\S.* \| +(\d+ [-+]+|Bin( \d+ -> \d+ bytes)?)$| \S.* \| +0$",
            r" ?\d+ files? changed(, \d+ \w+\([-+]\))+$|(commit|From) [0-9a-f]{40,64}($| \(| Mon Sep 17 )",
            r"(Changes (to be committed|not staged for commit)|Untracked files|Unmerged paths):$",
            r"Your branch (is (up to date with|ahead of|behind)|and) '|nothing to commit(, working| \()",
            r"(no changes|nothing) added to commit |( [MDT]|[MAD][ M]|\?\?|UU) \S*[./]\S*$",
            # Prompts, and what is drawn with characters.
            r"\$ \S|>>> |\s*[\u2500-\u257f]|\s*\+[-=]{2,}[-=+]*\+$|\s*[|`]-- \w",
        ]
    )
)
# A line that is output if output follows it, or comes just before it.
_ERROR = re.compile(
    r"[\w.]*(Error|Exception|Warning|Interrupt|Exit)\b(:|$)|(error|warning|note|help)(\[\w+\])?: |panic: "
    r"|Exception in thread |Caused by: |[A-Z]+\d{3,4} "
    r"|On branch \S+$|HEAD detached |No commits yet$|(Author|Commit|Merge|Date|From|Subject): "
)
_GOES_ON = re.compile(
    r"\s|\d* *\||\.\.\.|E$|(_ ){3}|\S+:\d+:( |$)|\w+ = "
    r"|During handling of the above |The above exception was "
)
_COLUMNS = re.compile(r"(?!\s*([-*+>]|\d+[.)]) )[^|]*[^\s|.] {3,}[^\s|][^|]*$")
_CHANGE = re.compile(r"[-+](?![-+]{2})")


def split(text: str) -> Iterator[Union[str, Node]]:
    """Yield a text's prose as written, and its blocks as nodes. A fence in a list stays in the prose."""
    written = lines_of(text)
    lines = [bare(line)[:_EXAMINED] for line in written]
    prose = at = 0
    while at < len(lines):
        end, node = _fenced(written, lines, at) or _diff(written, lines, at) or _output(written, lines, at)
        if node:
            if prose < at:
                yield "".join(written[prose:at])
            yield node
            prose = end
        at = end
    if prose < at:
        yield "".join(written[prose:])


def block(text: str, label: str = "") -> Node:
    """Return the node of fixed-width text. `label` is what followed its fence."""
    opening = [bare(line) for line in text.split("\n", 2)[:2]]
    if label.lower() in ("diff", "patch") or (not label and diff_styles(opening, 0)):
        return of_diff(text)
    node = Node(kind="block", text=text, children=spans(coloured(with_lf(text))))
    if label:
        node["label"] = label
    return node


_Found = tuple[int, Optional[Node]]  # the line after it, and its node


def _fenced(written: list[str], lines: list[str], at: int) -> Optional[_Found]:
    if not (found := _FENCE.match(lines[at])):
        return None
    indent, fence, label = found[1], found[2], found[3].strip()
    # In a diff, a fence after one space is a line of context.
    is_diff = label in ("diff", "patch") or (at + 1 < len(lines) and diff_styles(lines[at + 1 : at + 3], 0))
    closing = re.compile(rf" {{0,{len(indent) + (0 if is_diff else 3)}}}{fence}+\s*$")
    end = next((n for n in range(at + 1, len(lines)) if closing.match(lines[n])), len(lines))
    if indent or end == at + 1:
        return min(end + 1, len(lines)), None
    return min(end + 1, len(lines)), block("".join(written[at + 1 : end]), label)


def _diff(written: list[str], lines: list[str], at: int) -> Optional[_Found]:
    text = lines[at].lstrip(" ")
    indent = lines[at][: len(lines[at]) - len(text)]
    if indent and text.startswith(("diff -", "--- ", "@@ ")):
        length = len(diff_styles([line.removeprefix(indent) for line in lines[at:]], 0))
    else:
        length = len(diff_styles(lines, at)) or _changes(lines, at)
    if not length:
        return None
    return at + length, of_diff("".join(line.removeprefix(indent) for line in written[at : at + length]))


def _changes(lines: list[str], at: int) -> int:
    """Count the lines of a diff with no header. As Markdown, both of its signs would be bullets."""
    if at and _CHANGE.match(lines[at - 1]):
        return 0
    end = next((n for n in range(at, len(lines)) if not _CHANGE.match(lines[n])), len(lines))
    return end - at if len({line[0] for line in lines[at:end]}) == 2 else 0


def _output(written: list[str], lines: list[str], at: int) -> _Found:
    def certain(n: int) -> bool:
        return n < len(lines) and bool(_OUTPUT.match(lines[n]) or CODE.search(written[n]))

    def begins(n: int) -> bool:
        in_columns = n + 1 < len(lines) and _COLUMNS.match(lines[n]) and _COLUMNS.match(lines[n + 1])
        return bool(certain(n) or in_columns or (_ERROR.match(lines[n]) and certain(n + 1)))

    if not begins(at):
        return at + 1, None
    end = max(at + 1, _end_of_tests(lines, at))
    prompted, in_frames = lines[at].startswith(("$ ", ">>> ")), False
    for n in range(end, len(lines)):
        line, adjacent = lines[n], n == end
        if not line.strip():
            continue
        if _FENCE.match(line) or diff_styles(lines[n : n + 2], 0):
            break
        # The line after a traceback's frames names the exception, whatever that is called.
        in_frames = bool(re.match(_FRAME, lines[n - 1])) or (in_frames and lines[n - 1].startswith(" "))
        raised = in_frames and re.match(r"[\w.]+(:|$)", line)
        follows = adjacent and (prompted or raised or _ERROR.match(line) or _COLUMNS.match(line))
        if not (follows or begins(n) or (_GOES_ON.match(line) and (adjacent or line[0] != "|"))):
            break
        end = n + 1
    return end, block("".join(written[at:end]))


def _end_of_tests(lines: list[str], at: int) -> int:
    """Return the line after the summary of the pytest report that begins at `at`, or 0."""
    if re.match(_BANNER, lines[at]):
        for n in range(at, len(lines)):
            if _SUMMARY.match(lines[n]):
                return n + 1
            if _FENCE.match(lines[n]):
                break
    return 0
