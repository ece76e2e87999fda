"""The words of a message, and of a search for it."""

import re
from collections.abc import Iterator
from typing import Any, Optional, cast

from .body import Body

MAX_QUERY = 500

# Chinese, Japanese and Thai put no space between words, so each character is indexed as one.
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]"
_NOT_CONTENT = ("id", "re")


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in cast("list[Any]", value):
            yield from _strings(each)


def _spaced(text: str) -> str:
    return text if text.isascii() else re.sub(_UNSPACED, r" \g<0> ", text)


def indexed_text(subject: Optional[str], body: Body) -> str:
    """Removing a message from the index takes the same text, so a change here needs a migration."""
    return _spaced(
        "\n".join(_strings([subject, *(v for name, v in body.items() if name not in _NOT_CONTENT)]))
    )


def match_expression(query: str) -> Optional[str]:
    """Whatever was typed, as FTS5 phrases that must all match. Only "a phrase" and a final * are special."""
    terms: list[str] = []
    for quoted, word in re.findall(r'["“”]([^"“”]*)["“”]|([^\s"“”]+)', query.replace("\0", " ")):
        if any(character.isalnum() for character in quoted or word):
            term = f'"{_spaced(quoted or word)}"' + ("*" if word.endswith("*") else "")
            if re.search(r"[A-Za-z]{4}\*$", word):
                # The index holds stems, and a word's stem may be shorter than its typed start.
                stems = (word[:end] for end in range(max(3, len(word) - 6), len(word) - 1))
                term = "(" + " OR ".join([term, *(f'"{_spaced(stem)}"' for stem in stems)]) + ")"
            terms.append(term)
    return " AND ".join(terms) or None


def holds_every_word(query: str, *facts: Optional[str]) -> bool:
    text = " ".join(filter(None, facts)).casefold()
    return all(word in text for word in query.casefold().split())
