"""The trees of what agents write."""

import re
import subprocess
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runbus.rules.formatted import trees
from runbus.rules.formatted.nodes import is_plain
from runbus.rules.formatted.trees import of_file, of_text
from support.written import (
    AFTER,
    GCC,
    PYTEST,
    REPORT,
    RUSTC,
    TRACEBACK,
    applied,
    nodes,
    real_diff,
    styled,
    words,
)


@pytest.fixture(autouse=True)
def time_enough(monkeypatch):
    monkeypatch.setattr(trees, "CPU_SECONDS", 30)


def kinds(tree):
    return [each["kind"] for each in tree]


@pytest.mark.parametrize(
    "text",
    [
        "Edit __init__.py and __main__, _private_ and snake_case_name",
        "a*b*c and 2**8 + 3**4 and 2 * 3 * 4",
        "f(*args, **kwargs) and count(*) or count(*)",
        "Match *.py,*.js and **/*.md and src/**/test/** and *_test.*",
        "<div>x</div> <!-- c --> &amp; &#35; Ada <ada@example.com>",
        "#123 is fixed",
        r"C:\Users\ada\_build\*.obj and \\server\share\.git and \d+\.\d+",
        "one\ntwo  \nends in a backslash\\\nfour",
        "def f():\n    return 1",
        ">=3.9 is needed",
        "handlers[name](event) and [a](src/a.py)",
        "[1]: the footnote",
        "Title\n=====",
        "[x](javascript:alert(1)) [x](data:text/html,x) [x](//example.com) https://good.example@bad.example/",
        "~/a and ~/b, about ~5",
        "Error: it broke at 12:30:45: twice\nparser.py:12: this line is wrong",
        "a lone\rreturn, a \0, and \x1b]8;;x\x07 \x1b[2J",
    ],
)
def test_what_a_programmer_writes_is_not_eaten(text):
    tree = of_text(text)
    assert kinds(nodes(tree)) == ["paragraph"] and words(tree) == text


def test_markdown_is_read():
    tree = of_text(REPORT)
    assert kinds(tree) == ["heading", "paragraph", "table", "list", "quote", "block", "block"]
    assert [each["text"] for each in nodes(tree, "item")] == ["1.", "2.", "•"]
    assert [each["text"] for each in nodes(tree, "link")] == ["https://example.com/issues/7"]
    assert {("bold", "__init__.py"), ("italic", "words"), ("magenta", "def")} <= {*styled(tree)}
    assert words([tree[-2]]) == tree[-2]["text"] and tree[-2]["text"].startswith("def parse")
    assert words(of_text(REPORT.replace("\n", "\r\n"))) == words(tree)
    assert styled(of_text("**Note:** (*so*) ***both***, 这是**重点**内容"))[-1] == ("bold", "重点")


def test_addresses_are_links_and_an_image_is_only_a_link():
    tree = of_text(
        "(see https://a.example/x_(y)_z?q=1.) <http://b.example:80>, ![pic](https://c.example/p.png)."
    )
    assert [each["text"] for each in nodes(tree, "link")] == [
        "https://a.example/x_(y)_z?q=1",
        "http://b.example:80",
        "https://c.example/p.png",
    ]


def test_no_number_sign_or_cell_is_lost():
    assert [each["text"] for each in nodes(of_text("1. a\n404. b"), "item")] == ["1.", "404."]
    assert styled(of_text("Change:\n- old\n+ new")) == [("removed", "- old\n"), ("added", "+ new\n")]
    table = "| a |\n|---|\n| `x | y` |\n"
    assert [each["text"] for each in of_text(table)] == [table]


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(
    "output",
    [
        TRACEBACK,
        f"{TRACEBACK}\nDuring handling of the above exception, another exception occurred:\n\n{TRACEBACK}",
        f"\x1b[31mIt crashed\x1b[0m\n\n{TRACEBACK}",
        PYTEST,
        GCC,
        RUSTC,
        "TypeError: x is not a function\n    at main (/app/a.js:3:9)\n    at node:internal/main:1:2\n",
        "src/a.ts(3,9): error TS2304: Cannot find name 'y'.\n",
        "├── __init__.py\n└── a.py\n",
        "+---+---+\n| a | b |\n+---+---+\n",
        "NAME     READY\nweb-1    1/1\n",
    ],
)
def test_output_is_fixed_width_with_no_fence(output, gap):
    tree = of_text(f"It **fails**:\n{gap}{output}{gap}Any idea?")
    assert kinds(tree) == ["paragraph", "block", "paragraph"] and tree[1]["text"] == output


def test_colours_are_colours_and_nothing_is_hidden():
    text = "\x1b[01;31m\x1b[Ka\x1b[m\x1b[K\x1b[38;5;46mb\x1b[38;2;0;0;200;41mc\x1b[0;8;30md\x1b[1A"
    tree = of_text(text)
    assert styled(tree) == [("red bold", "a"), ("green", "b"), ("blue on-red", "c")]
    assert words(tree) == "abcd\x1b[1A" and tree[0]["text"] == text


@pytest.mark.parametrize(
    "message",
    [
        lambda diff: diff.removesuffix("\n"),
        lambda diff: f"Try this:\n{diff}- it is *short*\n- it works",
        lambda diff: f"Try this:\n\n{diff}\nThanks.".replace("\n", "\r\n"),
        lambda diff: f"Try this:\n```diff\n{diff}```\nThanks.",
        lambda diff: f"```\n{diff}```",
        lambda diff: f"Try this:\n\n{textwrap.indent(diff, '    ')}\nThanks.",
        lambda diff: "1. Apply\n" + textwrap.indent(f"~~~diff\n{diff}~~~\n", "   "),
    ],
)
def test_a_diffs_text_applies(message, tmp_path):
    tree = of_text(message(real_diff(tmp_path)))
    (diff,) = nodes(tree, "diff")
    assert applied(tmp_path, diff["text"]) == AFTER
    assert ("removed", "--- two\n") in styled(tree) and not re.search("short|Thanks|Try", diff["text"])


@pytest.mark.parametrize(
    ("before", "after", "option"),
    [("a\r\nb\r\n", "a\r\nc\r\n", "-p"), ("a\n", "b\n", "--color"), ("\0a", "\0b", "--binary")],
)
def test_a_diff_of_crlf_in_colour_or_of_bytes_applies(before, after, option, tmp_path):
    (diff,) = nodes(of_text(f"Here:\n{real_diff(tmp_path, before, after, option)}Done."), "diff")
    assert applied(tmp_path, diff["text"]) == after and "\r" not in words([diff])


def test_a_file_is_read_by_its_name():
    assert styled(of_file("src/a.py", "# one\n")) == [("dim", "# one")]
    assert [kinds(of_file(name, "# one\n")) for name in ("a.md", "a.log", "a.patch")] == [
        ["heading"],
        ["block"],
        ["diff"],
    ]


@pytest.mark.parametrize("text", ["> " * 2000 + "x", "- " * 40 + "x", "*a " * 500 + "b* " * 500], ids=len)
def test_deep_nesting_is_shown_as_written(text):
    assert [each["text"] for each in of_text(text)] == [text]


def test_what_takes_too_long_is_shown_as_written(monkeypatch):
    monkeypatch.setattr(trees, "CPU_SECONDS", 0.01)
    text = "[a](" * 500_000
    assert [each["text"] for each in of_text(text)] == [text]
    assert of_file("a.py", text)[0]["children"] == [text]


PIECES = [*"*_`~[]()<>|-+#\\\n\r\t !:", "\n", "```", "\n|-|\n", "@@ -1 +1 @@", "1. ", "\x1b[1m", "é", "Q"]


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=30).map("".join))
def test_no_letter_is_lost(text):
    tree = trees.of_text(text)
    labels = "".join(each.get("label", "") for each in nodes(tree))
    assert (words(tree) + labels).count("Q") == text.count("Q")
    assert not is_plain(text) or words(tree) == text.strip()


@pytest.mark.parametrize("commands", ["diff --stat HEAD;status;log", "status -s", "log --stat", "status"])
def test_what_git_prints_is_one_block(clone, commands):
    clone.commit({"calc.py": "a\n", "b.bin": b"\0"}, "Add calc\n\n- a *body*")
    clone.write({"calc.py": "b\n", "b.bin": b"\0\1", "new.txt": ""})
    printed = (subprocess.check_output(["git", *it.split()], cwd=clone.path) for it in commands.split(";"))
    output = b"".join(printed).decode().rstrip("\n") + "\n"
    tree = of_text(f"So far:\n{output}On branch names, *later*.")
    assert kinds(tree) == ["paragraph", "block", "paragraph"] and tree[1]["text"] == output


def test_a_task_list_has_boxes():
    items = list(nodes(of_text("- [x] **done**\n- [ ] todo\n- [y] a\n- `[x] b`\n-\n\n1. [X] first"), "item"))
    assert [each["text"] for each in items] == ["☑", "☐", "•", "•", "•", "1. ☑"]
    assert [words([each]) for each in items] == ["done", "todo", "[y] a", "[x] b", "", "first"]
