"""bus-export, bus-import and bus-verify, as commands."""

import json
import os
import resource
import subprocess

import pytest

from runbus.rules.draft import Draft
from support.history import History, lines_of
from support.hub import BIN, Hub, drifted_counters, note
from support.party import Party

TEXT = 'Grüße 世界 😀 \u2028 \u0085 "quoted" \\ \n\t\x1b[0m'
BODIES = [
    ("finding", {"claim": TEXT, "provenance": "computed", "refs": ["a", "é"], "confidence": 1e-07}),
    ("rank", {"re": "ann-1", "score": 1.0, "basis": TEXT}),
    ("question", {"text": TEXT, "to": "anyone", "re": "ann-2"}),
    ("answer", {"re": "ann-3", "text": TEXT}),
    ("handoff", {"path": "/tmp/é", "status": "ready", "note": TEXT}),
    ("note", {"text": TEXT}),
    ("cost", {"consumed": "1", "produced": "2"}),
]
TIMES = [
    *("2027-01-02T09:30:00Z", "2027-01-02T09:30:00.5+05:30", "2027-01-02T09:30:00.123456789-08:00"),
    *("2027-01-02T09:30:00.000+00:00", "2027-01-02T09:30:00,25+0100", "2027-01-02T09:30-00:00"),
    "0001-01-01T00:00:00Z",
]
ENVELOPES = [
    {"v": 1, "run": "old", "agent": "ann", "seq": seq, "ts": ts, "type": kind, "body": body}
    for seq, ((kind, body), ts) in enumerate(zip(BODIES, TIMES, strict=True), 1)
]
LINES = [json.dumps(each, ensure_ascii=False).encode() for each in ENVELOPES]
CLEAN = b"\n".join(LINES) + b"\n"


class Desk(Hub):
    """A hub that is not running."""

    def load(self, content, *flags, **options):
        (self.folder / "in.jsonl").write_bytes(content)
        return self.runbus("bus-import", "--input", self.folder / "in.jsonl", *flags, "--json", **options)

    def export(self, run, name="out", **options):
        return self.runbus("bus-export", "--run", run, "--output", self.folder / name, "--json", **options)

    def exported(self, run):
        return (self.folder / self.export(run).ok["path"] / "messages.jsonl").read_bytes()


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk")


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    """A hub that holds the clean file, and that tests must leave as it is."""
    desk = Desk(tmp_path_factory.mktemp("stocked"), "[limits]\nmessages = 10")
    desk.run = desk.load(CLEAN).ok["id"]
    return desk


def test_a_live_run_survives_export_import_and_export_byte_for_byte(hub, run, desk):
    for kind, body in BODIES:
        body = body | ({"re": body["re"].replace("ann", "operator")} if "re" in body else {})
        hub.client.send(Draft(kind, body, ["operator"], subject="é"), run)
    live = subprocess.run([BIN / "runbus", "log", "--run", run, "--jsonl"], env=hub.env, capture_output=True)
    export = ("bus-export", "--run", run, "--output", hub.folder / "out", "--json")
    assert hub.runbus(*export).code == "already-running"
    hub.kill()
    assert hub.runbus(*export).ok["messages"] == 7

    first = (hub.folder / "out" / "messages.jsonl").read_bytes()
    assert first == live.stdout == desk.exported(desk.load(first).ok["id"])
    assert "\u2028".encode() in first
    threads = [each["thread"] for each in lines_of(hub.folder / "out" / "audiences.jsonl")]
    assert threads == ["operator-1"] * 4 + ["operator-5", "operator-6", "operator-7"]


def test_an_export_is_private_and_holds_audiences_that_an_import_leaves_unread(hub, desk):
    party, out = Party(hub), hub.folder / "out"
    member = party.join()
    first = member.send(note("t", "operator"))
    hub.client.send(note("t", member.name, cc=["operator"], subject="s", reply_to=first.id), party.run)
    hub.kill()
    assert hub.runbus("bus-export", "--run", party.run, "--output", out, "--json", umask=0).ok
    assert {each.stat().st_mode & 0o077 for each in (out, *out.iterdir())} == {0}
    beside = {"to": [member.name], "cc": ["operator"], "subject": "s", "reply_to": first.id}
    assert beside.items() <= lines_of(out / "audiences.jsonl")[1].items()

    run = desk.runbus("bus-import", "--input", out / "messages.jsonl", "--json").ok["id"]
    with desk:
        assert [(it.to, it.cc, it.subject, it.reply_to) for it in desk.client.log(run)] == [
            ([], [], None, None)
        ] * 2


def test_foreign_timestamps_and_text_are_kept_as_written(stocked, desk):
    first = stocked.exported(stocked.run)
    found = [json.loads(line) for line in first.splitlines()]
    assert found[0]["body"].pop("id") == "ann-1" and found == ENVELOPES
    assert desk.exported(desk.load(first).ok["id"]) == first


def test_an_imported_run_is_closed_readable_history_that_delivers_nothing(desk):
    run = desk.load(CLEAN).ok["id"]
    with desk:
        assert (desk.client.run(run).state, desk.client.receipts(run), desk.client.inbox()) == (
            "closed",
            [],
            [],
        )
        assert [each.seq for each in desk.client.thread("ann-4", run)] == [1, 2, 3, 4]
        assert len(desk.client.search("grüße")) == 6
        shown = desk.runbus("log", "--run", run, env={"TZ": "America/New_York"})
        assert shown.status == 0 and "ann-7" in shown.out, shown.err
        assert desk.load(CLEAN).code == "already-running"
        assert desk.client.archive(run, str(desk.folder / "archive")).messages == 7
    with desk.database() as db:
        assert drifted_counters(db) == []


def _reversed(value):
    return {name: _reversed(value[name]) for name in reversed(value)} if isinstance(value, dict) else value


SAVED = {
    "again": CLEAN,
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "a byte-order mark": b"\xef\xbb\xbf" + CLEAN,
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n \t\r\n\n"),
    "no final newline": CLEAN[:-1],
    "other key order, and escapes": "".join(
        json.dumps(_reversed(each)) + "\n" for each in ENVELOPES
    ).encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_is_the_same_run(stocked, how):
    assert stocked.load(SAVED[how]).ok == {"id": stocked.run, "name": "old", "messages": 7, "new": False}


def _second(**changes):
    return json.dumps(ENVELOPES[1] | changes).encode()


def _note(**body):
    return _second(type="note", body={"text": "t", **body})


BAD = {
    "a gap": (_second(seq=3), "`seq` is 3, but the next for ann is 2"),
    "a negative number": (_second(seq=-1), "`seq` is -1"),
    "a repeat": (LINES[0], "`seq` is 1"),
    "a forward reference": (_second(body=BODIES[1][1] | {"re": "ann-5"}), "names no earlier message"),
    "a reference to itself": (_second(body=BODIES[1][1] | {"re": "ann-2"}), "names no earlier message"),
    "two runs": (_second(run="other"), "The run is other"),
    "req": (_second(req=["x"]), "'req' is an extension"),
    "another version": (_second(v=2), "`v` 2 is an extension"),
    "a relation": (_note(supersedes="ann-1"), "'supersedes' is an extension"),
    "a duplicate key": (LINES[1][:-1] + b', "seq": 2}', "'seq' appears twice"),
    "NaN": (LINES[1].replace(b"1.0", b"NaN"), "NaN is not a number"),
    "a truncated line": (LINES[1][:60], "not JSON"),
    "a large body": (_note(text="x" * 8192), "the limit is 8,192"),
    "a large line": (_note(text="x" * 70_000), "over 65,536 bytes"),
    "no offset": (_second(ts="2027-01-02T09:30:00"), "with an offset"),
    "Latin-1": (
        json.dumps(ENVELOPES[5] | {"body": {"text": "é"}}, ensure_ascii=False).encode("latin-1"),
        "UTF-8",
    ),
    "half a character": (_note(text="\ud800"), "not valid Unicode"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_line_is_refused_by_number_and_cause_and_changes_nothing(stocked, fault):
    line, cause = BAD[fault]
    before = stocked.tables()
    refusal = stocked.load(b"\n".join([LINES[0], b"", line, *LINES[2:]]), "--keep-extra-fields")
    assert refusal.status == 1 and ", line 3: " in refusal.out and cause in refusal.json["error"]["message"]
    assert stocked.tables() == before


def test_a_file_that_does_not_fit_is_refused_whole(stocked):
    before = stocked.tables()
    assert stocked.load(CLEAN.replace(b'"old"', b'"new"')).code == "capacity"
    many = b"".join(_second(seq=seq, type="note", body={"text": "t"}) + b"\n" for seq in range(1, 12))
    assert "line 11: The `messages` limit of 10" in stocked.load(many).out
    assert stocked.tables() == before


def test_extra_fields_are_refused_by_name_or_kept_unchanged(desk):
    extra = {"tags": {"b": [1, None, "", 2**70], "a": 0.1}, "re": [5]}
    content = LINES[0] + b"\n" + _note(**extra)
    assert "line 2: A note has no field 'tags'" in desk.load(content).out
    assert not (desk.state / "runbus.db").exists()
    run = desk.load(content, "--keep-extra-fields").ok["id"]
    assert json.loads(desk.exported(run).splitlines()[1])["body"] == {"text": "t", **extra}
    with desk:
        assert desk.client.log(run)[1].body == {"text": "t", **extra}
        assert desk.runbus("log", "--run", run).status == 0


def test_only_a_regular_file_that_others_cannot_write_is_read(desk):
    plain, link, pipe, open_to_all = (desk.folder / name for name in ("plain", "link", "pipe", "open"))
    for file in (plain, open_to_all):
        file.write_bytes(CLEAN)
    link.symlink_to(plain)
    os.mkfifo(pipe)
    open_to_all.chmod(0o666)
    for path in (link, pipe, open_to_all, desk.home):
        assert desk.runbus("bus-import", "--input", path, "--json").code == "unsafe-file"
    assert desk.runbus("bus-import", "--input", desk.folder / "absent", "--json").code == "bad-path"
    assert "holds no message" in desk.load(b"\n").out


def test_an_export_is_whole_or_absent_and_overwrites_nothing(desk):
    assert desk.export("old").code == "no-hub"
    many = b"".join(_second(seq=seq, type="note", body={"text": "x" * 8000}) + b"\n" for seq in range(1, 40))

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    assert desk.load(many, preexec_fn=small_files).code == "bad-path"
    run = desk.load(many).ok["id"]
    assert desk.export(run, preexec_fn=small_files).code == "bad-path"
    assert not list(desk.folder.glob("*out*"))
    assert desk.export(run, "home").code == "exists" and not list(desk.home.iterdir())
    assert desk.export(run, "new/parents/out").ok["messages"] == 39


def test_verifying_needs_no_hub_and_names_each_difference(hub):
    past = History(hub)
    assert past.archive().ok
    hub.kill()

    def problem():
        return hub.runbus("bus-verify", past.output, env={"RUNBUS_STATE_DIR": str(hub.folder / "none")}).err

    assert problem() == ""
    for file in sorted(past.output.iterdir()):
        content = file.read_bytes()
        file.write_bytes(content + b" ")
        assert f"{file.name.replace('.sha256', '.json')} has changed" in problem()
        file.write_bytes(content)
    (past.output / "receipts.jsonl").rename(past.output / "renamed")
    assert "renamed is not in the manifest; receipts.jsonl is missing" in problem()
    assert not (hub.folder / "none").exists()


@pytest.mark.parametrize(
    "command",
    ["bus-export --run r --output o", "bus-import --input i", "backup --output o", "restore --input i"],
)
def test_commands_that_open_the_state_folder_refuse_under_a_hubs_url(desk, command):
    assert (
        desk.runbus(*command.split(), "--json", env={"RUNBUS_URL": "http://127.0.0.1:1"}).code == "owner-only"
    )
    assert [each.name for each in desk.state.iterdir()] == ["config.toml"]


def test_a_tilde_that_the_shell_left_alone_is_the_home_folder(hub, run):
    done = hub.runbus("run", "finish", run, "--confirm", "--archive=~/kept", "--json", cwd=hub.folder).ok
    assert done["archive"]["output"] == str(hub.home / "kept")
