"""The tree of a formatted text. Its strings are only ever text, and its styles come from a fixed list."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, TypedDict, Union

Kind = Literal[
    "paragraph", "heading", "quote", "list", "item", "table", "row", "cell", "rule",
    "block", "diff", "code", "link", "span",
]  # fmt: skip
Tree = list[Union[str, "Node"]]


class _Required(TypedDict):
    kind: Kind
    children: Tree


class Node(_Required, total=False):
    """One part of a text. A `block` or a `diff` is fixed-width, and its `text` is what a copy of it holds.

    A link's `text` is its address, and an item's is its marker. `label` follows a block's opening fence.
    `style` is words: a colour, `on-` and a colour, `bold`, `dim`, `italic`, `underline` or `strikethrough`;
    in a diff `file`, `hunk`, `added` or `removed`; in a cell `center` or `right`.
    """

    style: str
    text: str
    label: str


_MAY_HOLD_FORMAT = re.compile(r"[*`~|\x1b\n]|://|[:(]\d|^[\W\d_]|^[A-Z]{4}")


def is_plain(text: str) -> bool:
    """Whether a text is one line with nothing to format. It takes no parser to tell."""
    return not _MAY_HOLD_FORMAT.search(text)


def lines_of(text: str) -> list[str]:
    """Split a text after each LF. `str.splitlines` would split at a form feed or a lone CR too."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def spans(pieces: Iterable[tuple[str, str]]) -> Tree:
    """Turn pairs of a style and a text into nodes, and join neighbours of one style."""
    found: Tree = []
    for style, group in groupby((each for each in pieces if each[1]), lambda each: each[0]):
        text = "".join(each[1] for each in group)
        found.append(Node(kind="span", style=style, children=[text]) if style else text)
    return found
