"""Strategies for input that is nearly right, since random bytes rarely get past a parser's first check."""

import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_LONG = int(os.environ.get("RUNBUS_FUZZ_EXAMPLES", 0))
_EDGES = [
    -1,
    0,
    2**31,
    2**63,
    10**400,
    1e308,
    "",
    "\0",
    "\ud800",
    "\x1b[2J",
    "../x",
    "x" * 9000,
    "a-" + "9" * 30,
]

TEXT = st.text(max_size=6)
VALUES = st.recursive(
    st.sampled_from(_EDGES) | st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)


def fuzzing(examples):
    return settings(
        max_examples=_LONG or examples,
        derandomize=not _LONG,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *_places(value[key])]]


@st.composite
def bent(draw, document, values=VALUES):
    """The document as JSON, with a value or two replaced, dropped or added, at any depth."""
    root = [json.loads(json.dumps(document))]
    for _ in range(draw(st.integers(1, 2))):
        places = _places(root)
        holder, key = places[draw(st.integers(0, len(places) - 1))]
        change = draw(st.sampled_from(["replace", "replace", "replace", "drop", "add"]))
        if change == "drop" and holder is not root:
            del holder[key]
        elif change == "add" and isinstance(holder, dict):
            holder[draw(TEXT)] = draw(values)
        else:
            holder[key] = json.loads(json.dumps(draw(values)))
    return json.dumps(root[0]).encode()


@st.composite
def spliced(draw, data):
    """The bytes with a stretch of them replaced, but never by the end of a line."""
    start = draw(st.integers(0, len(data)))
    odd = st.sampled_from(
        [b'"', b"\\", b"(", b";", b",", b"=", b":", b"[" * 2000, b"9" * 5000, b"\xff", b"\xef\xbb\xbf"]
    )
    middle = draw(odd | st.binary(max_size=4)).replace(b"\n", b"")
    return data[:start] + middle + data[start + draw(st.integers(0, 8)) :]


def damaged(document):
    return bent(document) | bent(document) | spliced(json.dumps(document).encode())


def made_of(*pieces):
    """Texts of these pieces, which mean something to a parser."""
    return st.lists(st.sampled_from(pieces), max_size=16).map("".join)
