"""What people and agents write, or a folder holds, gives a result or a refusal, and never any other error."""

import json
import math
import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
import pytest
from guarantees.documents import bent, damaged, fuzzing, made_of, spliced
from hypothesis import example, given
from hypothesis import strategies as st

from runbus.cli.commands.team.file import read_team, run_of
from runbus.cli.ui import formatted_view
from runbus.cli.ui.durations import grant_seconds, since_time
from runbus.node.engines import slurm_options
from runbus.rules.engines import EngineTrial, check_options
from runbus.rules.formatted.trees import of_file
from runbus.rules.refusal import Refusal
from runbus.rules.shapes import encode, load, parse
from runbus.rules.text.file_names import file_names
from runbus.rules.text.notices import NO_REPLY, REST_IS_QUOTED, readable
from runbus.rules.text.search import Hits
from runbus.rules.work.previews import preview_of
from runbus.rules.work.team import Team
from runbus.rules.work.team_plans import plan_without_hub
from runbus.services.terminal.emulator import Emulator
from runbus.store.retention import bundles, reading
from support.written import nodes

pytestmark = pytest.mark.timeout(600)

LEAD = {"command": ["claude"], "workspace": "~/w", "grant": "2h", "env": ["HOME"], "may_launch": {"w": 2}}
WORKER = {"command": ["codex"], "nodes": ["local"], "sbatch": "-t 5", "task": "t", "brief": "b"}
TEAM = {
    "run": "r",
    "repo": ".",
    "check": "make",
    "check_timeout": "5m",
    "copy": [".env"],
    "max_cost": 1.5,
    "agents": {"lead": LEAD, "many": {"command": ["sh"], "count": 2, "container": "image"}},
    "templates": {"w": WORKER},
}


def as_toml(value, *, top=False):
    """Write any JSON value as TOML. What it has no null for, it has a date for."""
    if isinstance(value, dict):
        pairs = [f"{as_toml(key)} = {as_toml(each)}" for key, each in value.items()]
        return "\n".join(pairs) if top else f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return "2030-01-01" if value is None else json.dumps(value, ensure_ascii=False)


def test_a_team_file_is_refused_or_gives_a_team_that_the_hub_can_be_sent(tmp_path):
    @fuzzing(200)
    @given(
        bent(TEAM).map(lambda it: as_toml(json.loads(it), top=True).encode(errors="replace"))
        | spliced(as_toml(TEAM, top=True).encode())
    )
    @example(as_toml(TEAM, top=True).encode())
    @example(b"run = 0x" + b"f" * 9000)
    @example(b"run" + b".a" * 2000 + b" = 1")
    def attempt(content):
        path.write_bytes(content)
        with suppress(Refusal):
            run_of(path)
        with suppress(Refusal):
            teams.append(read_team(path, hub_is_here=True))
            plan_without_hub(teams[-1])

    path, teams = tmp_path / "runbus.toml", []
    attempt()
    assert teams and all(load(Team, parse(encode(each)), strict=True) == each for each in teams)


@fuzzing(200)
@given(made_of(*"0159-:+.TZdhms W٣", "2030-01-01", "0001-01-01", "9999-12-31", "T23:59", "999999999"))
def test_a_duration_or_a_time_is_refused_or_read(text):
    with suppress(Refusal):
        assert datetime.fromisoformat(since_time(text)).utcoffset() == timedelta(0)
    with suppress(Refusal):
        assert 0 < grant_seconds(text) <= 3650 * 86400


@fuzzing(100)
@given(made_of(*"-=: '\"\\\nJtv", "--", "wrap", "--time"))
def test_options_for_sbatch_are_refused_or_leave_the_jobs_name_alone(text):
    with suppress(Refusal):
        check_options(EngineTrial(sbatch=text))
        slurm_options.refuse_clashes(text)
        given = slurm_options.arguments(text, "name", "log", ["true"])
        assert [each for each in given if each.startswith(("-J", "--job-name"))] == ["--job-name=name"]


NAMES = made_of(*"./\\-\0 aAßİ\u202e\u0301\uff0e", "CLAUDE.md", "x" * 99)


@fuzzing(100)
@given(st.lists(NAMES, max_size=4), st.binary(max_size=9))
def test_an_attachment_can_be_saved_and_previewed_whatever_its_name(names, start):
    safe = file_names(names)
    assert len({each.casefold() for each in safe}) == len(names)
    for name, given_name in zip(safe, names, strict=True):
        assert re.fullmatch(r"[^./\\\0\s-][^/\\\0\s]*", name) and len(name.encode()) < 255
        assert name.casefold() != "claude.md"
        assert msgspec.json.encode(preview_of(given_name, len(start), start))


WORDS = made_of(*'"“* _-\\(aAß界é\u0301\u0640ﬃ½1', "getUser", "running", "abcdef12", "\x1b[1m", "OR")


@fuzzing(200)
@given(WORDS, WORDS)
def test_an_excerpt_is_a_part_of_its_text_for_any_query(query, text):
    hits, excerpt = Hits(query).of(None, {"text": text})
    plain = " ".join(unicodedata.normalize("NFKC", text.replace("\x1b[1m", "")).split())
    assert "".join(excerpt).removeprefix("...").removesuffix("...") in plain
    assert all(each in plain for each in hits)


MARKUP = made_of(
    *"*_`~[]()<>|-+#\\\n\n\r\t !:;m界\u0301\0",
    *("```", "```py\n", "\n|-|\n", "|a|b|\n|-|:-:|\n", "1. ", "- [x] ", "http://a", "&#0;", "word " * 9),
    *("diff --git a b\n", "--- a\n+++ b\n", "@@ -1,2 +0,0 @@\n", "literal 3\n", "Traceback (most recent"),
    *("\x1b[", "\x1b[38;2;", "\x1b[48;5;", "999", "\x1b[1m", "\x1b]0;"),
)


def test_formatted_text_becomes_a_tree_and_lines_with_no_control_character(monkeypatch, capsys):
    monkeypatch.setattr(formatted_view, "screen_width", lambda: 30)

    @fuzzing(200)
    @given(MARKUP, st.sampled_from(["a.md", "a.diff", "a.py", "a"]))
    def attempt(text, name):
        tree = msgspec.json.decode(json.dumps(of_file(name, text)))
        assert all(re.fullmatch("[a-z -]*", each.get("style", "")) for each in nodes(tree))
        formatted_view.show_formatted(text)
        assert not re.search(r"[\0\r\x1b]", capsys.readouterr().out)

    attempt()


@fuzzing(150)
@given(
    made_of("Task t1: a. ", NO_REPLY, REST_IS_QUOTED, "."),
    damaged({"title": "t", "result": "r", "files": ["a"], "end_of_output": "```"}),
)
@example("", b'{"a":' + b"[" * 5000 + b"}")
@example("", b'{"a": "\\ud800"}')
def test_any_notice_has_a_readable_form(said, content):
    text = f"{said}\n<runbus>\nA heading.\n{content.decode(errors='replace')}\n</runbus>"
    notice = readable(said, text)
    assert msgspec.json.decode(msgspec.json.encode(notice), type=type(notice)) == notice


OUTPUT = made_of(*"\r\n\b\t\x1b;?78DMc界\u0301\x9b", "\x1b[", "999", "2", *"@HJKLPSTXhlmr", "\x1b[38;5;")


@fuzzing(100)
@given(st.lists(OUTPUT | st.tuples(st.integers(20, 40), st.integers(5, 9)), max_size=5), OUTPUT)
def test_a_terminal_that_is_resized_amid_any_output_draws_its_rows_and_keeps_a_paste_whole(steps, paste):
    emulator = Emulator(30, 7)
    emulator.feed(b"\x1b[?2004h")
    assert "\x1b" not in emulator.as_paste(paste).removeprefix("\x1b[200~").removesuffix("\x1b[201~")
    with suppress(Refusal):
        for step in steps:
            emulator.resize(*step) if isinstance(step, tuple) else emulator.feed(step.encode())
            assert all(0 <= y < emulator.height for y in emulator.take_changes())


def test_no_mode_makes_a_terminal_redraw_every_cell():
    emulator = Emulator(30, 7)
    emulator.take_changes()
    for mode in b"?3h", b"?3l", b"?5h", b"?5l":
        emulator.feed(b"\x1b[" + mode)
        assert emulator.take_changes() == {}


def test_a_damaged_manifest_is_refused_or_names_what_the_folder_holds(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/HEAD").write_text("a")
    bundles.seal(tmp_path, "snapshot", None, 1, {"files/lost": None}, "name")
    whole = json.loads((path := tmp_path / bundles.MANIFEST).read_text())
    entry = whole["files"]["code/HEAD"]

    @fuzzing(150)
    @given(damaged(whole) | made_of(*"./\0a", "code").map(lambda it: encode(whole | {"files": {it: entry}})))
    @example(b'{"format": 3, "later": ' + b"[" * 5000)
    def attempt(content):
        path.write_bytes(content)
        with suppress(Refusal):
            assert bundles.verify(tmp_path).files == ["code/HEAD", bundles.MANIFEST]

    attempt()


ARCHIVE = {
    "run.json": {"run": {"id": "i", "name": "r", "created": "c"}, "agents": [{"name": "ada", "label": "a"}]},
    "messages.jsonl": {
        "agent": "ada",
        "seq": 1,
        "ts": "2030-01-01T00:00Z",
        "type": "note",
        "body": {"text": "t"},
    },
    "audiences.jsonl": {
        "to": ["bo"],
        "cc": [],
        "subject": "s",
        "reply_to": None,
        "commits": [{"id": "0" * 40, "subject": "s"}],
    },
    "attachments.jsonl": {"message": "ada-1", "name": "n", "size": 1, "sha256": "0" * 64},
}


def test_an_export_whose_tables_were_damaged_before_it_was_sealed_is_refused_or_searched(tmp_path):
    @fuzzing(100)
    @given(st.sampled_from(list(ARCHIVE)).flatmap(lambda it: st.tuples(st.just(it), damaged(ARCHIVE[it]))))
    @example(("run.json", encode(ARCHIVE["run.json"])))
    @example(("run.json", b'{"later": ' + b"[" * 5000))
    @example(("messages.jsonl", encode(ARCHIVE["messages.jsonl"] | {"ts": "noon"})))
    def attempt(change):
        contents = {name: encode(each) for name, each in ARCHIVE.items()} | dict([change])
        for name, content in contents.items():
            (tmp_path / name).write_bytes(content + b"\n")
        files = {name: bundles.measure(tmp_path / name) for name in contents}
        (tmp_path / bundles.MANIFEST).write_bytes(
            bundles.pretty(bundles.Manifest(1, "export", "i", 1, files))
        )
        with suppress(Refusal):
            found.extend(reading.search(reading.ArchivedRun(tmp_path).messages(), "t", 5))

    found = []
    attempt()
    assert found
