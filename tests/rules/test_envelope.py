"""What an imported line may hold."""

import json

import pytest

from runbus.rules.envelope import read_line
from support.hub import refused

NOTE = {"v": 1, "run": "r", "agent": "a", "seq": 1, "ts": "2030-01-01T00:00:00Z", "type": "note"}
NOTE["body"] = {"text": "t"}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("sig", {"sig": "s"}),
        *(
            (name, {"body": {"text": "t", name: ["a-1"]}})
            for name in ("req", "corrects", "supersedes", "retracts")
        ),
    ],
)
def test_an_extension_is_refused_by_name_even_if_extra_fields_are_kept(name, change):
    refusal = refused(read_line, json.dumps(NOTE | change), True)
    assert refusal.code == "extension" and name in refusal.message


@pytest.mark.parametrize("key", NOTE)
def test_every_key_is_needed(key):
    line = json.dumps({name: value for name, value in NOTE.items() if name != key})
    assert f"`{key}` is missing" in refused(read_line, line, False).message


@pytest.mark.parametrize("key", ["run", "agent"])
def test_run_and_agent_are_spelt_as_names(key):
    assert getattr(read_line(json.dumps(NOTE | {key: "9" * 80}), False), key) == "9" * 80
    for name in ("", "_a", "a b", "9" * 81):
        assert refused(read_line, json.dumps(NOTE | {key: name}), False).code == "invalid"
