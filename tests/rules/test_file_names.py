"""The names under which attachments arrive."""

import shlex
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runbus.rules.text.file_names import file_names


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["fix.diff", "a.tar.gz", "Makefile", "結果.txt"], ["fix.diff", "a.tar.gz", "Makefile", "結果.txt"]),
        (["../x", "/etc/passwd", "a\\b", "..", ""], ["_.._x", "_etc_passwd", "a_b", "file", "file-2"]),
        (["-rf", ".git", "+x"], ["_-rf", "_.git", "_+x"]),
        (["a\nb", "$(id) x", "c\0", "gpj.\u202eexe"], ["a_b", "__id__x", "c_", "gpj._exe"]),
        (["a.txt", "A.TXT", "a-2.txt"], ["a.txt", "A-2.TXT", "a-2-2.txt"]),
        (["\u00e9", "e\u0301"], ["\u00e9", "\u00e9-2"]),
        (["CLAUDE.md", "agents.md.", "\u017fkill.md"], ["_CLAUDE.md", "_agents.md", "_\u017fkill.md"]),
        (["x" * 300 + ".png", "x" * 301 + ".png"], ["x" * 100 + ".png", "x" * 100 + "-2.png"]),
    ],
)
def test_ordinary_names_stay_and_others_become_harmless(names, expected):
    assert file_names(names) == expected


@given(st.lists(st.text(max_size=300) | st.text("aA.-/\u00e9e\u0301\ud800", max_size=4), max_size=16))
def test_any_names_give_distinct_plain_segments(names):
    made = file_names(names)
    assert len({unicodedata.normalize("NFD", each.casefold()) for each in made}) == len(names)
    for each in made:
        assert shlex.split(each) == [each] and each.isprintable()
        assert "/" not in each and each[0] not in ".-" and len(each.encode()) <= 130
