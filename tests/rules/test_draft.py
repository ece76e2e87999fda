"""What a message may hold."""

import pytest

from runbus.rules.body import TYPES, encode_body, with_id
from runbus.rules.draft import Draft, as_written, check_draft, check_key, load_draft
from runbus.rules.names import check_name, split_id
from support.hub import note, refused

FINDING = {"claim": "c", "provenance": "computed"}
FULL = {
    "finding": (FINDING, {"id": "a-1", "evidence": "e", "refs": ["r"] * 32, "confidence": 1}),
    "rank": ({"re": "a-1", "score": 0, "basis": "b"}, {}),
    "question": ({"text": "t"}, {"to": "anyone at all", "re": "a-1"}),
    "answer": ({"re": "a-1", "text": "t"}, {}),
    "handoff": ({"path": "p", "status": "blocked"}, {"note": "n"}),
    "note": ({"text": "t"}, {}),
    "cost": ({"consumed": "3 tokens", "produced": "1 patch"}, {}),
}


def check(kind, body):
    check_draft(Draft(kind, body, ["a"]))


@pytest.mark.parametrize("kind", FULL)
def test_each_type_needs_its_fields_and_names_any_other(kind):
    required, optional = FULL[kind]
    check(kind, required)
    check(kind, required | optional)
    for name in required:
        without = {key: value for key, value in required.items() if key != name}
        assert f"body.{name}" in refused(check, kind, without).message
    unknown = refused(check, kind, required | {"mood": "fine"})
    assert unknown.code == "unknown-field" and "mood" in unknown.message


@pytest.mark.parametrize(
    "kind, field, values",
    [
        ("note", "text", ["", "a\0b", "\ud800", 1, None, ["t"]]),
        ("finding", "provenance", ["guessed", ["computed"]]),
        ("finding", "confidence", [-0.01, 1.01, True, "1", float("nan"), float("inf")]),
        ("finding", "refs", [["r"] * 33, "r", [""], [1]]),
        ("rank", "score", [2, None]),
        ("question", "to", [["a"]]),
        ("handoff", "status", ["done"]),
        ("cost", "consumed", [3]),
    ],
)
def test_a_bad_value_is_refused_by_its_fields_name(kind, field, values):
    for value in values:
        refusal = refused(check, kind, FULL[kind][0] | {field: value})
        assert refusal.code == "invalid" and f"body.{field}" in refusal.message


def test_every_provenance_and_status_is_taken():
    for provenance in ("computed", "fetched", "recalled", "testimony"):
        check("finding", FINDING | {"provenance": provenance, "confidence": 0})
    for status in ("draft", "ready", "blocked"):
        check("handoff", {"path": "p", "status": status})
    assert set(TYPES) == set(FULL)


def test_a_body_is_measured_in_bytes_of_compact_utf8():
    room = 8192 - len('{"text":""}')
    text = "é" * (room // 2) + "x"
    assert len(encode_body({"text": text}).encode()) == 8192
    assert refused(check, "note", {"text": text + "x"}).code == "too-large"


def test_a_findings_id_is_its_messages():
    assert with_id("finding", FINDING, "a-2") == FINDING | {"id": "a-2"}
    assert "a-2" in refused(with_id, "finding", FINDING | {"id": "a-1"}, "a-2").message


def test_a_message_has_one_to_64_recipients():
    names = [f"n{number}" for number in range(64)]
    check_draft(note("t", *names[:32], cc=names[32:]))
    assert "64" in refused(check_draft, note("t", *names, cc=["more"])).message
    assert "no recipient" in refused(check_draft, note("t")).message


def test_a_subject_is_short_valid_text():
    check_draft(note("t", "a", subject="s" * 200))
    for subject in ("", "s" * 201, "\0"):
        assert "subject" in refused(check_draft, note("t", "a", subject=subject)).message


def test_a_claimed_sender_is_dropped_and_a_mistyped_field_is_named():
    written = vars(note("t", "a"))
    assert load_draft(written | {"from": "operator", "run": "other", "seq": 7}) == note("t", "a")
    assert "subjcet" in refused(load_draft, written | {"subjcet": "s"}).message


def test_a_key_covers_all_that_was_written_but_not_the_order_of_fields():
    drafts = [
        note("t", "a"),
        note("u", "a"),
        note("t", "b"),
        note("t", cc=["a"]),
        note("t", "a", subject="s"),
        note("t", "a", reply_to="b-1"),
        note("t", "a", mode="direct"),
        Draft("question", {"text": "t"}, ["a"]),
    ]
    assert len({as_written(run, draft) for run in "rs" for draft in drafts}) == 2 * len(drafts)
    forwards, backwards = (
        Draft("finding", dict(pairs)) for pairs in (FINDING.items(), reversed(FINDING.items()))
    )
    assert as_written("r", forwards) == as_written("r", backwards)


@pytest.mark.parametrize("key", ["", " k", "k\r\nHeader: x", "é", "k" * 201, 7, None])
def test_a_key_must_fit_in_a_header(key):
    assert refused(check_key, key).code == "invalid"


def test_names_and_ids_have_one_spelling():
    assert check_name("9" + "a_.-" * 19 + "Zzz", "a name")
    for name in ("", "-a", ".a", "a" * 81, "a b", "a/b", "a\n", "é"):
        assert refused(check_name, name, "a name").code == "invalid"
    assert split_id("a-b-2-30") == ("a-b-2", 30)
    for text in ("a", "-1", "a-0", "a-01", "a-1\n", "../a-1", "a-" + "9" * 19):
        assert split_id(text) is None
