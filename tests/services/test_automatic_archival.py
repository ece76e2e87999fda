"""Archiving many runs: with one command, and by itself as room runs short."""

import json
import time

from runbus.rules.batch import Keyed
from support.history import History
from support.hub import note, refused
from support.joined import local_shell
from support.waiting import until


def closed_run(hub, name, messages=0):
    run = hub.client.create_run(name).id
    for number in range(messages):
        hub.client.send(note(f"{name} {number}", "operator"), run)
    hub.client.finish(run)
    return run


def names(runs):
    return [each.name for each in runs]


def causes(hub):
    return " ".join(hub.client.status().warnings)


def test_one_command_archives_the_closed_runs_and_goes_on_past_a_refusal(hub):
    shelf, broken = hub.folder / "shelf", History(hub, name="broken")
    plain = closed_run(hub, "plain", 2)
    hub.client.create_run("slow")
    hub.client.create_run("open")
    time.sleep(0.002)  # times are kept to the millisecond
    between = hub.client.finish("slow") and hub.client.run("slow").closed

    assert names(hub.client.runs(state="open")) == ["open"]
    assert names(hub.client.runs(name="*o*n")) == ["broken", "open"]
    assert names(hub.client.runs(state="closed", before=between)) == ["broken", "plain"]
    assert names(hub.client.runs(since=between)) == ["slow"]
    assert refused(hub.client.runs, state="gone").code == "invalid"
    listed = hub.runbus("run", "list", "--state", "closed", "--newer-than", "1d", "--name", "p*", "--json")
    assert [each["id"] for each in listed.ok] == [plain]

    assert "CLOSED" in hub.runbus("run", "list").out

    command = ("bus-archive", "--closed", "--output", shelf)
    unasked = hub.runbus(*command)
    assert unasked.status and "3 closed runs" in unasked.err
    assert hub.runbus(*command, "--run", "plain", "--confirm").status == 2
    assert hub.runbus(*command, "--older-than", "1d", "--confirm", "--json").ok["archived"] == []
    assert refused(hub.client.archive_closed, hub.state / "config.toml").code == "bad-path"
    assert refused(hub.client.archive_closed, shelf, before="soon").code == "invalid"

    aside = broken.first.spool.rename(hub.folder / "aside")
    first = hub.runbus(*command, "--older-than", between, "--confirm")
    assert first.status == 1 and "1 run archived, and 1 refused" in first.out
    assert f"broken ({broken.id}) is not archived" in first.err and "There is no spool" in first.err
    assert names(hub.client.runs()) == ["broken", "slow", "open"]

    aside.rename(broken.first.spool)
    hub.restart()
    second = hub.runbus(*command, "--confirm", "--json").ok
    assert ([each["name"] for each in second["archived"]], second["refused"]) == (["broken", "slow"], [])
    broken.output = shelf / f"broken-{broken.id}"
    broken.check_copy()
    assert names(hub.client.runs()) == ["open"] and len(list(shelf.iterdir())) == 3


def test_a_hub_archives_as_room_runs_short_and_clears_its_nodes(hub):
    shelf, old = hub.folder / "shelf", History(hub)
    home = old.first.spool.parent.parent
    hub.restart("[limits]\nruns = 1")
    assert refused(hub.client.create_run, "next").code == "capacity"  # it is off by default

    shelf.write_text("a file is in the way")
    hub.restart(f"[archive]\nfolder = {json.dumps(str(shelf))}")
    until(lambda: "Automatic archival cannot use its folder" in causes(hub))  # though none is due
    hub.restart(f"[limits]\nruns = 1\n[archive]\nfolder = {json.dumps(str(shelf))}")
    assert refused(hub.client.create_run, "next").code == "capacity"
    assert f"Automatic archival failed for work ({old.id})" in causes(hub) and old.rows() == old.whole

    shelf.unlink()
    (spools := shelf / "spools").parent.mkdir()
    spools.write_text("and here too")
    hub.restart()
    assert hub.client.create_run("next").state == "open"
    old.output = shelf / f"work-{old.id}"
    old.check_copy()
    until(lambda: "could not clear the node local" in causes(hub))
    assert "failed for work" not in causes(hub)
    logs = {each.name: each.read_bytes() for each in (home / "history").iterdir()}

    spools.unlink()
    hub.restart()
    until(lambda: "Automatic archival" not in causes(hub))
    assert [path for path in home.rglob("*") if old.first.name in path.name or old.id in path.name] == []
    assert len(list((spools / old.id).glob("*.tar"))) == 2
    assert logs and logs == {each.name: each.read_bytes() for each in (spools / old.id).glob("*.gz")}
    assert refused(hub.client.create_run, "third").code == "capacity"  # an open run is never touched


def test_sends_wait_for_the_room_that_the_earliest_closed_runs_free(hub):
    hub.restart('[limits]\nmessages = 20\ntotal_file_bytes = 1000\n[archive]\nfolder = "~/shelf"')
    closed_run(hub, "empty")
    for name in ("first", "second", "third"):
        closed_run(hub, name, 4)
    (file := hub.folder / "file").write_bytes(b"a" * 600)
    hub.client.create_run("files")
    assert hub.runbus("send", "--to", "operator", "--attach", file, "see").status == 0
    hub.client.finish("files")
    run = hub.client.create_run("work").id
    assert hub.client.archives() == []  # 13 of 20, and 600 of 1,000

    file.write_bytes(b"b" * 600)
    assert hub.runbus("send", "--to", "operator", "--attach", file, "see").status == 0
    assert names(hub.client.archives()) == ["files"]
    hub.client.finish(run)
    run = hub.client.create_run("launched").id
    file.write_bytes(b"c" * 600)
    assert hub.puppet(run)("send", "--to", "operator", "--attach", file, "see").status == 0
    until(lambda: hub.texts(run) == ["see"] and names(hub.client.archives()) == ["files", "work"])
    assert f"to {hub.home}/shelf" in hub.runbus("status").out

    hub.client.send(note("the fourteenth", "operator"), run)
    until(lambda: names(hub.client.runs()) == ["empty", "second", "third", "launched"])

    batch = [Keyed(f"key-{number}", note(str(number), "operator")) for number in range(19)]
    outcomes = hub.client.send_batch(run, batch)
    assert [bool(each.sent) for each in outcomes] == [True] * 18 + [False]
    assert hub.texts(run)[2:] == [str(number) for number in range(18)]
    assert (
        names(hub.client.runs()) == ["empty", "launched"]
        and len(list((hub.home / "shelf").glob("*-run-*"))) == 5
    )


def test_a_successor_and_the_general_run_wait_for_room(hub):
    hub.restart('[limits]\nruns = 2\n[archive]\nfolder = "~/shelf"')
    hub.client.create_run("work")
    closed_run(hub, "first")
    assert hub.client.finish("work", successor="next").successor.state == "open"
    assert local_shell(hub, hub.folder / "shell")("join").ok["run"] == "general"
    assert names(hub.client.runs()) == ["next", "general"]
