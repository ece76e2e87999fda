"""Reads prose as Markdown, without the rules that would eat what a programmer writes.

HTML, entities, backslashes, underscores, line breaks and indentation all stay as they are written.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import cast

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

from .ansi import coloured
from .blocks import block
from .nodes import Kind, Node, Tree, lines_of, spans, with_lf

MAX_DEPTH = 16

_KINDS: dict[str, Kind] = {
    "paragraph": "paragraph", "heading": "heading", "blockquote": "quote", "bullet_list": "list",
    "ordered_list": "list", "list_item": "item", "table": "table", "tr": "row", "th": "cell", "td": "cell",
    "link": "link", "strong": "span", "em": "span", "s": "span",
}  # fmt: skip
_STYLES = {"strong": "bold", "th": "bold", "em": "italic", "s": "strikethrough"}
_BOXES = {"[ ] ": "\u2610", "[x] ": "\u2611", "[X] ": "\u2611"}
# Only the web, and with no user name, which can pass for the host.
_ADDRESS = r"https?://[\w.:\[\]-]+(?:[/?#][!#-;=?-_a-~]*)?"
_BARE_ADDRESS = re.compile(rf"\b{_ADDRESS}(?<![.,:;!?'*])(?![\w@%-]|[.:][\w.:-]*@)", re.ASCII)
# Stars emphasise only at the edges of words. Chinese and Japanese have no spaces to mark those.
_UNSPACED = r"\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"
_OPENS = re.compile(rf"(?<![^\s(\[\"'~\u2014\u201c{_UNSPACED}])\*+(?![./\\,)*]|_\w*\.\*)")
_CLOSES = re.compile(rf"(?<![/\\(])\*+(?=$|[\s,;:!?)\]\"'~\u2014\u201d{_UNSPACED}]|\.(?!\w)|-\w)")


class TooDeep(Exception):
    """The text nests further than `MAX_DEPTH`."""


def of_markdown(text: str) -> Tree:
    return _tree(_parser().parse(with_lf(text)), lines_of(text), 0)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.fullmatch(_ADDRESS, url, re.ASCII))


@cache
def _parser() -> MarkdownIt:
    # The parser drops what lies past its own limit, so `TooDeep` must come first.
    parser = _Parser("zero", {"maxNesting": 2 * MAX_DEPTH}).disable("normalize")
    parser.enable(["blockquote", "code", "fence", "heading", "hr", "list", "table"])
    parser.enable(["backticks", "emphasis", "link", "strikethrough"])
    parser.inline.ruler.at("emphasis", _emphasis)
    parser.block.ruler.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
    return parser


def _emphasis(state: StateInline, silent: bool) -> bool:
    start, known = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    opens, closes = _OPENS.match(state.src, start), _CLOSES.match(state.src, start)
    for each in state.delimiters[known:]:
        each.open, each.close = each.open and bool(opens), each.close and bool(closes)
    return True


def _quote(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Read a quotation only if a space follows its mark, since `>=3.9` is none."""
    text = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]
    return bool(re.match(r">+(\s|$)", text)) and blockquote(state, line, end, silent)


def _tree(tokens: list[Token], written: list[str], depth: int) -> Tree:
    top: Tree = []
    parents = [top]
    in_link = False
    stream = iter(tokens)
    for token in stream:
        name = token.type.removesuffix("_open").removesuffix("_close")
        if name in ("thead", "tbody"):
            continue
        in_link ^= name == "link"
        if token.nesting < 0:
            parents.pop()
            if name == "list_item":
                _mark_box(cast(Node, parents[-1][-1]))
        elif token.type == "table_open" and (whole := _overfull(token, written)):
            parents[-1].append(whole)
            next(each for each in stream if each.type == "table_close")
        elif token.nesting > 0:
            if depth + len(parents) > MAX_DEPTH:
                raise TooDeep
            node = _opened(name, token)
            parents[-1].append(node)
            parents.append(node["children"])
        elif name == "inline":
            parents[-1] += _tree(token.children or [], written, depth + len(parents) - 1)
        elif name == "text":
            parents[-1] += spans(coloured(token.content)) if in_link else _with_links(token.content)
        else:
            parents[-1].append(_leaf(token, written))
    return top


def _opened(name: str, token: Token) -> Node:
    node = Node(kind=_KINDS[name], children=[])
    alignment = str(token.attrs.get("style", "")).removeprefix("text-align:").replace("left", "")
    if style := f"{_STYLES.get(name, '')} {alignment}".strip():
        node["style"] = style
    if name == "link":
        node["text"] = str(token.attrs["href"])
    elif name == "list_item":
        node["text"] = "\u2022" if token.markup in "-*" else token.info + token.markup
    return node


def _mark_box(item: Node) -> None:
    """Make the `[x]` or `[ ]` that begins an item its marker, after its number if it has one."""
    first = next(iter(item["children"]), "")
    words = first["children"] if not isinstance(first, str) and first["kind"] == "paragraph" else []
    if words and isinstance(text := words[0], str) and (box := _BOXES.get(text[:4])):
        words[0] = text[4:]
        item["text"] = f"{item.get('text', '')} {box}".removeprefix("\u2022 ")


def _leaf(token: Token, written: list[str]) -> Node:
    if token.type == "hr":
        return Node(kind="rule", children=[])
    if not token.map:
        return Node(kind="code", children=[token.content])
    # The parser saw LF alone, and a copy needs the line ends that were written.
    first = token.map[0] + (token.type == "fence")
    lines = enumerate(lines_of(token.content), first)
    text = "".join(line.replace("\n", "\r\n") if written[n].endswith("\r\n") else line for n, line in lines)
    return block(text, token.info.strip())


def _overfull(table: Token, written: list[str]) -> "Node | None":
    """Return a table as fixed-width text if a row has more cells than its head, which would be dropped."""
    rows = written[slice(*table.map or (0, 0))]
    cells = [len(escapedSplit(row.strip().lstrip("> ").removeprefix("|").removesuffix("|"))) for row in rows]
    return block("".join(rows)) if max(cells) > cells[1] else None


def _with_links(text: str) -> Iterator["str | Node"]:
    at = 0
    for found in _BARE_ADDRESS.finditer(text):
        address = found[0]
        while address[-1] in ")]" and address.count(address[-1]) > address.count("(["[address[-1] == "]"]):
            address = address[:-1].rstrip(".,")
        yield from spans(coloured(text[at : found.start()]))
        yield Node(kind="link", text=address, children=[address])
        at = found.start() + len(address)
    yield from spans(coloured(text[at:]))
