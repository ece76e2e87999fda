"""An edit that a runtime asks to make, shown as a diff."""

from hypothesis import given
from hypothesis import strategies as st

from runbus.node.adapters.claude.prompts import _detail
from runbus.node.adapters.edits import edit_lines

TEXTS = st.text("a+- \r\n", max_size=8)


@given(TEXTS, TEXTS)
def test_both_texts_can_be_read_back_from_the_lines(old, new):
    lines = edit_lines(old, new)
    assert ["\n".join(each[1:] for each in lines if each[0] != other) for other in "+-"] == [old, new]


def test_claude_codes_edits_keep_their_other_fields():
    edit = {"file_path": "a.py", "old_string": "a\nb", "new_string": "a\nc", "replace_all": True}
    assert _detail("Edit", edit) == 'file_path: "a.py"\nreplace_all: true\n a\n-b\n+c'
    assert _detail("Write", {"file_path": "a", "content": "x\n"}) == 'file_path: "a"\n+x\n+'
    assert _detail("Write", {"content": 7}) == "content: 7"
