"""Converts a peer's HTML to plain text, keeping line breaks and link targets."""

import re
from html import unescape
from html.parser import HTMLParser

_PARAGRAPHS = frozenset(("p", "pre", "blockquote", "ul", "ol", "table", "h1", "h2", "h3", "h4", "h5", "h6"))
_LINES = frozenset(("br", "li", "tr", "div"))


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden = False
        self._link: tuple[str, int] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden = tag in ("script", "style")
        if tag == "a":
            self._link = dict(attrs).get("href") or "", len(self.parts)
        elif tag in _PARAGRAPHS or tag in _LINES:
            self.parts.append("\n\n" if tag in _PARAGRAPHS else "\n- " if tag == "li" else "\n")

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False
        if tag == "a" and self._link:
            (target, start), self._link = self._link, None
            if target not in "".join(self.parts[start:]):
                self.parts.append(f" ({target})")
        elif tag in _PARAGRAPHS or tag in ("td", "th"):
            self.parts.append("\n\n" if tag in _PARAGRAPHS else " ")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.parts.append(data)


def text_of(html: str) -> str:
    reader = _Reader()
    # The parser raises on an unknown marked section, and on a character number of thousands of digits.
    reader.feed(re.sub(r"&#\d{10,}", "&#0", html).replace("<![", "&lt;!["))
    # `close` can take quadratic time over unfinished tags, so they stay as text.
    reader.handle_data(unescape(reader.rawdata))
    return re.sub(r"\n{3,}", "\n\n", "".join(reader.parts)).strip()
