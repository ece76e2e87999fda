"""Each concern goes once to each target, whose URL stays secret."""

import json
from contextlib import suppress

import psutil
import pytest

from runbus.cli.shell.attach_history import for_the_file
from runbus.rules.draft import Draft
from runbus.rules.link.reports import Question
from runbus.rules.refusal import Refusal
from runbus.rules.work.concerns import NewTarget
from runbus.services.notifications import programs
from runbus.services.notifications.pace import Pace
from support.hub import refused
from support.party import Party
from support.targets import Recorder, Webhook
from support.waiting import until


def question(text):
    return Draft("question", {"text": text}, ["operator"])


@pytest.fixture
def clean(api):
    """The hub is shared, so this test's targets and concerns are put away after it."""
    yield
    for target in api.operator.targets():
        api.operator.remove_target(target.id)

    def dismiss_all():
        for concern in api.operator.concerns():
            with suppress(Refusal):  # it is not stored yet, or has just ended
                api.operator.dismiss_concern(concern.id)
        with api.hub.database() as db:
            shown = db.execute("SELECT 1 FROM concern WHERE ended IS NULL AND dismissed IS NULL").fetchall()
        return not shown and not api.operator.concerns()

    until(dismiss_all)


def test_a_concern_outlasts_a_failing_target_and_restarts_and_its_url_shows_nowhere(hub, tmp_path):
    scout, printed = Party(hub).join("scout"), []

    def runbus(*arguments, **options):
        result = hub.runbus(*arguments, **options)
        printed.append(result.out + result.err)
        return result

    with Webhook() as hook:
        hook.status = 503
        assert runbus("notify", "add", "-", "--json", input=hook.url + "\n").ok["name"] == "JSON"
        assert runbus("notify", "add", hook.url, "--json").code == "exists"
        scout.send(question("May I drop the table?"))
        until(lambda: hook.tries > 1 and hub.client.targets()[0].failure)
        assert "failed: it answered with status 503" in runbus("notify", "list").out
        assert "target 1 (JSON) fails" in runbus("status").out

        hub.kill()
        hook.status = 200
        hub.start()
        until(lambda: hub.client.targets()[0].sent)
        hub.restart()
        scout.send(question("And the index?"))
        until(lambda: len(hook.taken) > 1 and not hub.client.targets()[0].queued)
        first, _ = hook.taken
        assert first["title"].startswith("runbus: scout in party-") and first["title"].endswith(
            "has a question"
        )
        assert first["message"].endswith(f"{hub.url}/#/inbox") and "table" not in json.dumps(first)
        assert not any("fails" in each for each in hub.client.status().warnings)

    with hub.database() as db:
        tables = ("audit", "result", "concern", "event")
        stored = str([db.execute(f"SELECT * FROM {table}").fetchall() for table in tables])
    assert hook.secret not in "".join([*printed, stored, hub.log()])
    hub.kill()
    assert runbus("backup", "--output", tmp_path / "backup", "--json").ok
    assert not any(hook.secret.encode() in file.read_bytes() for file in (tmp_path / "backup").iterdir())


def test_a_link_that_blips_a_restart_and_an_archival_tell_nobody(hub, run, far, tmp_path):
    recorder = Recorder(tmp_path / "taken")
    hub.client.add_target(NewTarget(command=recorder.command))
    hub.puppet(run, node=far.name)
    far.unplug()
    until(lambda: hub.client.targets()[0].queued)
    hub.restart()
    far.plug_in()
    hub.client.finish(run, archive=str(tmp_path / "archive"))
    until(lambda: not hub.client.targets()[0].queued)
    Party(hub).join().send(question("Still there?"))
    assert [each["kind"] for each in until(lambda: recorder.concerns)] == ["question"]


def test_a_target_that_hangs_delays_no_other_and_is_ended(api, clean, tmp_path, monkeypatch):
    pid, plain, wordy = tmp_path / "pid", Recorder(tmp_path / "plain"), Recorder(tmp_path / "wordy")
    scout = api.joined("scout")
    monkeypatch.setattr(programs, "_SECONDS", 4)
    hanging = ["sh", "-c", 'sleep 600 & echo $! >> "$0"; wait', pid]
    api.operator.add_target(NewTarget(command=list(map(str, hanging))))
    assert api.hub.runbus("notify", "add", "--command", "--json", "--", *plain.command).ok["name"] == "sh"
    assert api.hub.runbus("notify", "add", "--words", "--command", "--json", "--", *wordy.command).ok["words"]

    scout("send", "--to", "operator", "--type", "question", "--body", '{"text": "Drop it?\\u001b[2J"}').ok  # noqa: B018
    until(lambda: plain.taken and wordy.taken)
    assert api.operator.targets()[0].failure is None  # its try is still under way
    (told,) = plain.concerns
    assert (told["kind"], told["run"], told["agent"]) == ("question", api.run, scout.name)
    assert "Drop" not in json.dumps(plain.taken)
    assert "Drop it?" in wordy.taken[0]["body"] and "\x1b" not in wordy.taken[0]["body"]

    assert until(lambda: api.operator.targets()[0].failure) == "it did not finish within 4 s"
    first = int(pid.read_text().split()[0])
    until(lambda: not psutil.pid_exists(first) or psutil.Process(first).status() == "zombie")
    assert len(plain.taken) == 1


def test_a_command_gets_its_arguments_as_they_are_and_none_of_the_hubs_secrets(
    api, clean, tmp_path, monkeypatch
):
    assert api.runbus("notify", "test").code == "no-target"
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    seen = tmp_path / "seen"
    api.operator.add_target(
        NewTarget(command=["sh", "-c", '{ echo "$1"; env; cat; } > "$0"', str(seen), "$HOME; a"])
    )
    api.operator.add_target(NewTarget(command=["sh", "-c", "echo private >&2; exit 3"]))
    assert [each.failure for each in api.operator.test_targets()] == [None, "it exited with status 3"]
    lines = seen.read_text().splitlines()
    assert lines[0] == "$HOME; a" and json.loads(lines[-1])["title"] == "runbus: test"
    assert not [line for line in lines if "dummy-key" in line or line.startswith("RUNBUS")]
    assert api.runbus("notify", "test").status == 1


def test_a_failed_turn_and_a_prompt_are_told_without_their_words(api, clean, stand_in, tmp_path):
    ada, recorder = stand_in("ada"), Recorder(tmp_path / "taken")
    api.operator.add_target(NewTarget(command=recorder.command))
    ada.start_turn()
    ada.ask("Hush", "hush --now")
    (asked,) = until(lambda: recorder.taken)
    assert asked["url"] == f"{api.hub.url}/#/approvals/{api.runbus('approvals').ok[0]['id']}"
    ada.fail("billing", "hush: no credit")
    until(lambda: recorder.taken[1:])
    assert [(each["kind"], each["agent"]) for each in recorder.concerns] == [
        ("approval", ada.name),
        ("error", ada.name),
    ]
    assert "hush" not in json.dumps(recorder.taken).lower()


def test_a_bad_target_is_refused_without_being_quoted(api):
    bad = [["nope://hush"], ["json://127.0.0.1:99999/hush"], ["json://127.0.0.1/a hush"], ["hush" * 3000]]
    for arguments in [*bad, ["--command", "hush"], ["-"], [""]]:
        result = api.runbus("notify", "add", *arguments)
        assert result.code == "invalid" and "hush" not in result.out
    for arguments in (["add", "a", "json://hush"], ["remove", "json://hush"]):
        result = api.runbus("notify", *arguments)
        assert result.code == "usage" and "hush" not in result.out
    assert api.runbus("notify", "remove", "999").code == "unknown-target"
    assert api.operator.targets() == []
    assert for_the_file(["notify", "add", "json://127.0.0.1/hush"]) is None


def test_what_was_settled_or_dismissed_meanwhile_is_not_sent(api, clean, tmp_path):
    party, recorder, gate = Party(api.hub), Recorder(tmp_path / "taken"), tmp_path / "gate"
    scout = party.join()
    answered, *_ = [scout.send(question(text)) for text in ("answered", "dismissed", "open")]
    until(lambda: len([each for each in api.operator.concerns() if each.id]) == 3)
    ids = {each["cause"].split('"')[1]: each["id"] for each in api.runbus("concern", "list").ok}
    api.operator.add_target(
        NewTarget(command=["sh", "-c", 'test -e "$0" && exec "$@"', str(gate), *recorder.command])
    )
    assert until(lambda: [each.queued for each in api.operator.targets() if each.failure]) == [3]

    api.operator.send(Draft("answer", {"re": answered.id, "text": "yes"}, [scout.name]), party.run)
    assert api.runbus("concern", "dismiss", ids["dismissed"]).ok["kind"] == "question"
    until(lambda: api.operator.targets()[0].queued == 1)
    assert [each.split('"')[1] for each in api.runbus("status").ok["warnings"] if "asks" in each] == ["open"]
    assert refused(api.operator.dismiss_concern, ids["answered"]).code == "ended"
    assert refused(api.operator.dismiss_concern, 10**9).code == "unknown-concern"
    gate.touch()
    assert [each["id"] for each in until(lambda: recorder.concerns)] == [ids["open"]]


def test_a_storm_is_a_few_notifications_and_delays_no_other_kind(api, clean, tmp_path):
    party, recorder = Party(api.hub), Recorder(tmp_path / "taken")
    scout = party.join()
    api.operator.add_target(NewTarget(command=recorder.command))
    for count in range(1, 6):
        scout.send(question("?"))
        until(lambda: len(recorder.taken) == count)  # noqa: B023
    for _ in range(20):
        scout.send(question("?"))
    until(lambda: api.operator.targets()[0].queued == 20)
    assert len(recorder.taken) == 5
    api.operator.change_wakes(party.run, paused=True)
    (last,) = until(lambda: recorder.taken[5:])
    assert last["title"] == "runbus: 21 concerns need you" and "and 16 more" in last["body"]


def test_what_may_pass_by_itself_is_sent_only_once_it_has_lasted():
    pace, node, archive = (
        Pace(),
        {"id": 1, "kind": "node", "subject": "far"},
        {"id": 2, "kind": "archive", "subject": ""},
    )
    exited = {"id": 3, "kind": "agent", "subject": "exit"}
    assert pace.plan([node, archive], 100) == ([], 30)
    assert pace.plan([node, exited, archive], 110) == ([exited], None)
    assert pace.plan([node, archive], 130) == ([node], None)
    assert pace.plan([archive], 131) == ([], 569)
    assert pace.plan([], 132) == ([], None)


def test_after_a_burst_one_kind_is_sent_once_a_minute():
    pace, sent = Pace(), []
    for now in range(200):
        if pace.plan([{"id": now, "kind": "error", "subject": ""}], now)[0]:
            pace.note_sent(["error"], now)
            sent.append(now)
    assert sent == [0, 1, 2, 3, 4, 60, 120, 180]


def test_a_kind_that_went_along_with_another_all_night_waits_no_longer_than_its_own_gap():
    pace, night = Pace(), 8 * 3600
    for now in range(0, night + 1, 60):
        pace.note_sent(["approval", "capacity"], now)
    assert pace.plan([{"id": 1, "kind": "capacity", "subject": "disk"}], night) == ([], 900)


def test_a_failure_rings_once_with_its_kind_and_a_mended_death_not_at_all(api, clean, stand_in, tmp_path):
    phone, ada = Recorder(tmp_path / "phone"), stand_in("ada", restart="on-failure")
    api.operator.add_target(NewTarget(command=phone.command))
    ada.exit()
    until(lambda: any("resumed by the hub" in it.text for it in api.operator.digest(api.run).incidents))
    until(lambda: api.operator.agent(ada.name).presence == "idle")
    ada.fail("rate-limit")
    (limit,) = until(lambda: phone.taken)
    assert limit["title"].endswith("had a turn fail on a rate limit")
    assert limit["body"].startswith("The hub tries again")

    ada.fail("billing")
    billing = until(lambda: phone.taken[1:])[0]
    assert billing["title"].endswith("a billing problem") and billing["body"] == billing["url"]
    api.operator.send(Draft("note", {"text": "There?"}, ["ada"]), api.run)
    until(lambda: any(it.kind == "mail" and it.id for it in api.operator.digest(api.run).concerns))
    until(lambda: not api.operator.targets()[0].queued, 10)  # sooner than mail would be sent

    ada.ask("Ask", "Which?", [Question("Which?", [])])
    assert until(lambda: phone.taken[2:])[0]["title"].endswith("has a question")
    ada.finish()
    ada.settle()
