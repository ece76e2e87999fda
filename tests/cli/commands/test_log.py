"""`log` by sender, by time and from its end."""

import subprocess

from runbus.rules.batch import Keyed
from support.hub import BIN, note, refused
from support.party import Party


def test_the_filters_combine_and_page(api):
    party = Party(api.hub)
    scout, builder = party.join("scout"), party.join("builder")
    scout.send(note("s1", "operator"))
    for start in range(0, 256, 64):
        batch = [Keyed(f"{party.run}-{n}", note(str(n), scout.name)) for n in range(start, start + 64)]
        api.operator.send_batch(party.run, batch)
    with api.hub.database() as db, db:
        db.execute("UPDATE message SET ts = '2020-01-01T00:00:00.000+00:00'")
    for sender, text in ((builder, "b1"), (scout, "s2"), (builder, "b2")):
        sender.send(note(text, "operator"))

    def log(*flags):
        return [each["body"]["text"] for each in api.runbus("log", "--run", party.run, *flags).ok]

    everything = ["s1", *map(str, range(256)), "b1", "s2", "b2"]
    assert log() == log("--tail", 999) == log("--since", "2019-12-30") == everything
    assert log("--tail", 230) == everything[-230:] and log("--tail", 0) == []
    assert log("--from", "scout") == ["s1", "s2"]
    assert log("--from", "scout,builder", "--tail", 3) == log("--since", "1h") == ["b1", "s2", "b2"]
    assert log("--since", "1h", "--from", "scout", "--tail", 5) == ["s2"]
    assert log("--since", "2999-01-01T00:00+02:00") == []
    assert api.runbus("log", "--run", party.run, "--from", "scuot").code == "unknown-agent"
    for wrong in (["--since", "yesterday"], ["--since", "999999999d"], ["--tail", "-1"]):
        assert api.runbus("log", "--run", party.run, *wrong).code == "usage"
    assert refused(api.operator.log, party.run, since="soon").code == "invalid"


def test_following_keeps_to_the_filter(api):
    party = Party(api.hub)
    scout, builder = party.join("scout"), party.join("builder")
    for text in ("old", "last"):
        scout.send(note(text, "operator"))
    command = [BIN / "runbus", "log", "--run", party.run, "--from", "scout", "--tail", "1", "-f", "--json"]
    with subprocess.Popen(command, env=api.hub.env, stdout=subprocess.PIPE, text=True) as following:
        try:
            assert '"last"' in following.stdout.readline()
            for sender, text in ((builder, "other"), (scout, "new"), (scout, "newer")):
                sender.send(note(text, "operator"))
            assert '"new"' in following.stdout.readline() and '"newer"' in following.stdout.readline()
        finally:
            following.kill()


def test_an_imported_run_need_not_be_in_the_order_of_its_times(api):
    party = Party(api.hub)
    scout = party.join()
    for text in ("new", "old", "old", "old", "newer"):
        scout.send(note(text, "operator"))
    with api.hub.database() as db, db:
        db.execute("UPDATE run SET source = 'elsewhere' WHERE name = ?", [party.run])
        db.execute("""UPDATE message SET ts = '2020-01-01T00:00:00Z' WHERE body LIKE '%"old"%'""")
    assert [each.body["text"] for each in api.operator.log(party.run, since="2021-01-01T00:00:00")] == [
        "new",
        "newer",
    ]
