"""Reading JSON from outside."""

import json
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runbus.rules.body import TYPES
from runbus.rules.link.outbox import from_item
from runbus.rules.link.wire import Item
from runbus.rules.requests import NewLaunch
from runbus.rules.shapes import encode, load, parse
from support.hub import refused


@pytest.mark.parametrize("raw", [b"", b"{", b"\xff", b"NaN", b'{"a": 1, "a": 2}', b"[" * 17 + b"]" * 17])
def test_doubtful_json_is_refused(raw):
    assert refused(parse, raw).code == "invalid-json"


def test_a_record_survives_the_round_trip_and_only_answers_may_have_unknown_fields():
    launch = NewLaunch("n", ["é", "\U0001f68c"], env={"A": "b"}, grant_seconds=5)
    assert load(NewLaunch, parse(encode(launch)), strict=True) == launch
    assert load(NewLaunch, vars(launch) | {"newer": 1}) == launch
    assert refused(load, NewLaunch, vars(launch) | {"newer": 1}, strict=True).code == "unknown-field"


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"command": "ls"}, "command must be a list"),
        ({"command": ["ls", 1]}, "command[1] must be a string"),
        ({"grant_seconds": True}, "grant_seconds must be a whole number"),
        ({"headless": None}, "headless must be true or false"),
        ({"adapter": "other"}, "generic"),
    ],
)
def test_a_wrong_type_is_refused_by_its_path(changes, words):
    assert words in refused(load, NewLaunch, {"node": "n", "command": []} | changes, strict=True).message


TEXT = st.text(st.characters() | st.sampled_from("\0\ud800"), max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
FIELDS = sorted({name for fields in TYPES.values() for name in (*fields.required, *fields.optional)})
ITEMS = st.fixed_dictionaries(
    {
        "key": st.just("k"),
        "type": st.sampled_from(list(TYPES)),
        "body": st.dictionaries(st.sampled_from(FIELDS) | TEXT, VALUES, max_size=3),
        "to": st.just(["a"]) | VALUES,
    },
    optional={"subject": VALUES, "reply_to": VALUES},
)


@settings(deadline=None, database=None, derandomize=True)
@given(ITEMS | VALUES)
def test_any_outbox_item_becomes_a_draft_or_a_refusal_that_can_be_stored(value):
    submission = from_item("a", "r", Item("0", "0" * 64, b64encode(json.dumps(value).encode()).decode()))
    assert (submission.draft is None) != (submission.problem is None)
    assert submission.draft or submission.problem.message.encode()


def test_an_answer_may_hold_a_choice_that_a_later_release_added():
    launch = {"node": "n", "command": []}
    assert load(NewLaunch, launch | {"adapter": "newer"}).adapter == "newer"
    assert "must be a string" in refused(load, NewLaunch, launch | {"adapter": ["newer"]}).message
