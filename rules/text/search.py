"""Turns messages and queries into the words of the search index.

Removal from the index takes the text that was added, so a change to `indexed_text` needs a migration.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any, Optional, cast
from unicodedata import normalize

from ..body import Body

MAX_QUERY = 500

_NOT_CONTENT = ("id", "re")
# A terminal's control sequence, raw or as a log spells it.
_CONTROL = r"(?:\x1b|\\(?:x1[bB]|u001[bB]|033|e))(?:\[[0-9;:?]*[A-Za-z]|\(B)"
# Accents, Hebrew and Arabic vowel marks, and what only guides the display of its neighbours.
_IGNORED = "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u200d\u2060\u20e3\ufe00-\ufe0f]"
_PLAIN_LETTERS = str.maketrans(
    dict(zip("ßẞæÆœŒøØłŁđĐı", "ss SS ae AE oe OE o O l L d D i".split()))  # noqa: SIM905
    | {"\u06a9": "\u0643", "\u06cc": "\u064a"}  # Persian and Arabic keyboards give different kafs and yehs
    | {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0) for digit in range(10)}
)
# Chinese, Japanese, Thai, Lao, Burmese and Khmer put no space between words, nor Korean before an ending.
_UNSPACED = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
    "\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]"
)
# Where a part of an identifier begins: getUser, HTTPServer, Base64Url, sha256. A hash has no parts.
_JOINT = re.compile(
    r"[A-Z0-9](?:(?<=[a-z][A-Z])|(?<=[A-Z0-9][A-Z])(?=[a-z])(?!s\b)"
    r"|(?<=[g-zG-Z][0-9])|(?<=[g-zG-Z][a-fA-F][0-9]))"
)
_FROM_JOINT = re.compile(_JOINT.pattern + r"\S*")
# A token that no message holds, so that a phrase cannot run from one identifier into the next.
_GAP = " \U0010fffd "
_SHORT_HASH = 7
_EXCERPT = 160
_MOST_HITS = 100


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in cast("list[Any]", value):
            yield from _strings(each)


def _content(subject: Optional[str], body: Body) -> str:
    return "\n".join(_strings([subject, *(v for name, v in body.items() if name not in _NOT_CONTENT)]))


def _uncoloured(text: str) -> str:
    """Remove terminal codes. A colour can change in mid-word, while a cursor move parts two words."""
    if "\x1b" not in text and "\\" not in text:
        return text
    return re.sub(_CONTROL, lambda code: "" if code[0][-1] in "mKB" else " ", text)


def _plain(text: str) -> str:
    """Reduce each letter to one spelling. Case stays, since it marks an identifier's parts."""
    return normalize("NFC", re.sub(_IGNORED, "", normalize("NFKD", text))).translate(_PLAIN_LETTERS)


def _tokens(text: str) -> str:
    """Prepare text for the index. Each character of an unspaced script becomes a word."""
    text = _uncoloured(text)
    if text.isascii():
        return text
    return re.sub(r"[^\0-\x7f]+", lambda run: re.sub(f"{_UNSPACED}+", _spaced, _plain(run[0])), text)


def _spaced(run: "re.Match[str]") -> str:
    return f" {' '.join(run[0])} "


def _parted(text: str) -> str:
    return _JOINT.sub(lambda joint: " " + joint[0], text)


def _identifiers(text: str) -> Iterator[str]:
    """Yield the words that have parts. Searching for the joints is faster than splitting every word."""
    end = 0
    for rest in _FROM_JOINT.finditer(text):
        start, end = max(end, text.rfind(" ", end, rest.start())), rest.end()
        yield text[start:end]


def indexed_text(subject: Optional[str], body: Body) -> tuple[str, str]:
    """Return a message's whole words, and the parts of its identifiers."""
    words = _tokens(_content(subject, body))
    return words, _parted(_GAP.join(dict.fromkeys(_identifiers(words))))


def _inflections(base: str) -> list[str]:
    """List the regular English forms of a word, and a few that are no words."""
    stem = base.removesuffix("e")
    if re.search("[^aeiou]y$", base):
        return [base, f"{base[:-1]}ies", f"{base[:-1]}ied", f"{base}ing"]
    stems = [stem]
    if re.search("[^aeiou][aeiou][bdglmnprt]$", base):
        stems = [base + base[-1]] + stems * (len(re.findall("[aeiou]+", base)) > 1)
    plural = base + ("es" if re.search("(s|x|ch|sh)$", base) else "s")
    nouns = [f"{stem}ion", f"{stem}ions", f"{base}ment", f"{base}ments"] if len(base) > 5 else []
    return [base, plural, *(each + ending for each in stems for ending in ("ed", "ing")), *nouns]


def _forms(word: str) -> list[str]:
    """List what else a typed word stands for: its English forms, or a long hash's abbreviations."""
    if re.fullmatch("[0-9a-f]{32,}", word):
        return [word[:length] for length in range(_SHORT_HASH, 13)]
    if not re.fullmatch("[a-z]{3,20}", word):
        return []
    bases = (word[:end] + last for end in range(2, len(word) + 1)[-6:] for last in ("", "e", "y"))
    families = (_inflections(base) for base in bases if len(base) > 2 and re.search("[aeiou].|y", base))
    return [form for family in families if word in family for form in family]


def _terms(query: str) -> Iterator[tuple[str, bool, list[str]]]:
    """Yield each word or phrase of a query: its tokens, whether it is a prefix, and its other forms."""
    for quoted, star, word in re.findall(r'["“”]([^"“”]*)["“”](\*?)|([^\s"“”]+)', query.replace("\0", " ")):
        text = _tokens(quoted or word)
        if any(character.isalnum() for character in text):
            starred = bool(star) or text.endswith("*")
            is_hash = re.search(rf"\b[0-9a-fA-F]{{{_SHORT_HASH},}}$", word) is not None
            yield text, starred or is_hash, _forms(text.lower()) if word else []


def match_expression(query: str) -> Optional[str]:
    """Turn a query into FTS5 phrases that must all match. Only "a phrase" and a final * are special.

    The index holds no stems, since a prefix could not be told from one. A word's forms are listed here.
    """
    terms: list[str] = []
    for text, prefix, forms in _terms(query):
        text, star = text.replace('"', " "), "*" * prefix
        ways = [f'"{text}"{star}', *(f'"{form}"' for form in dict.fromkeys(forms) if form != text.lower())]
        parts = f' OR parts:"{_parted(text)}"{star}' if _parted(text) != text else ""
        terms.append(f"({{words parts}}:({' OR '.join(ways)}){parts})")
    return " AND ".join(dict.fromkeys(terms)) or None


class Hits:
    """Finds a query's words in the messages that the index gave for it."""

    def __init__(self, query: str) -> None:
        ways: list[str] = []
        for tokens, prefix, forms in _terms(query):
            typed = r"[\W_]*".join(re.findall(r"[^\W_]+", _parted(tokens)))
            ways.append(f"(?i:{'|'.join([typed, *forms])}){'[a-z0-9]*' if prefix else '(?![a-z])'}")
        self._pattern = re.compile(f"(?:(?<![a-zA-Z])|(?![a-z]))(?:{'|'.join(ways) or '(?!)'})")

    def of(self, subject: Optional[str], body: Body) -> tuple[list[str], list[str]]:
        """Return the distinct hits, and an excerpt in pieces of which every second one is a hit."""
        (text, spans), (title, in_title) = self._spans(_content(None, body)), self._spans(subject or "")
        hits = [title[start:end] for start, end in in_title] + [text[start:end] for start, end in spans]
        excerpt = _excerpt(title, in_title) if in_title and not spans else _excerpt(text, spans)
        return list(dict.fromkeys(hits)), excerpt

    def _spans(self, text: str) -> tuple[str, list[tuple[int, int]]]:
        """Return the text on one line, and where its first hits begin and end."""
        text = " ".join(normalize("NFKC", _uncoloured(text)).split())
        if text.isascii():
            return text, [hit.span() for hit in islice(self._pattern.finditer(text), _MOST_HITS)]
        plain = {letter: _plain(letter) for letter in set(text)}
        letters = [plain[letter] for letter in text]
        ends = list(accumulate(map(len, letters)))
        hits = islice(self._pattern.finditer("".join(letters)), _MOST_HITS)
        return text, [(bisect_right(ends, hit.start()), bisect_left(ends, hit.end()) + 1) for hit in hits]


def _excerpt(text: str, spans: list[tuple[int, int]]) -> list[str]:
    """Cut the text around its first hit, or from its start if there is none, and split it at each hit."""
    start = max(0, min((spans[0][0] if spans else 0) - _EXCERPT // 3, len(text) - _EXCERPT))
    end = start + _EXCERPT
    cuts = [start, *(min(at, end) for span in spans if span[0] < end for at in span), end]
    cuts = list(accumulate(cuts, max))  # two hits can share a letter that stands for two, such as ß
    pieces = [text[first:last] for first, last in zip(cuts, cuts[1:])]
    pieces[0] = "..." * (start > 0) + pieces[0]
    pieces[-1] += "..." * (end < len(text))
    return pieces


def holds_every_word(query: str, *facts: Optional[str]) -> bool:
    text = _plain(" ".join(filter(None, facts))).casefold()
    return all(word in text for word in _plain(query).casefold().split())
