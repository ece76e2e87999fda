"""`log` and `search` on archives give what the hub gave."""

import shutil

from support.hub import note

QUERIES = (
    ("log",),
    ("log", "--jsonl"),
    ("log", "--from", "scout,nobody-else", "--tail", "1"),
    ("search", "parsing", "user", "gruße"),
)


def test_archives_are_read_with_no_controller_and_bad_folders_are_named(hub, run):
    shelf, scout = hub.folder / "shelf", hub.puppet(run, label="scout")
    hub.puppet(run, label="nobody-else")
    (file := hub.folder / "trace.txt").write_text("trace")
    assert hub.runbus("send", "--to", "scout", "--attach", file, "--subject", "Look", "a trace").status == 0
    for text in ("getUserName is parsed: Grüße", "the last"):
        assert scout.mail.send(note(text, "operator", reply_to="operator-1")).sent
    hub.client.finish(run)
    live = [hub.runbus(*query, "--run", run).out for query in QUERIES]
    found = hub.runbus("search", "parse", "--json").ok
    hub.client.send(note("another parser parses", "operator"), hub.client.create_run("later").id)
    hub.client.finish("later")
    work, later = (each.output for each in hub.client.archive_closed(shelf).archived)
    hub.kill()

    def read(*query, folder=shelf):
        return hub.runbus(*query, "--archive", folder)

    assert [read(*query, folder=work).out for query in QUERIES[:3]] == live[:3]
    assert "«parsed»" in live[3] and "«parsed»" in read(*QUERIES[3]).out
    both = read("search", "parse", "--json").ok
    assert [each["run"] for each in both] == ["later", "work"]
    assert {**both[1], "position": 0, "delivery": 0} == {**found[0], "position": 0, "delivery": 0}
    assert read("search", "parse", "--from", "scout", "--limit", "1", "--json").ok == both[1:]
    assert read("log", "--since", "2999-01-01", "--json").ok == []
    assert "Did you mean scout?" in read("search", "parse", "--from", "scuot").err
    assert len(read("log", "--from", "operator", "--json").ok) == 2
    assert read("log", "--run", "other", "--json").code == "unknown-run"
    assert str(hub.home) in read("log", "--json", folder=hub.home).json["error"]["message"]

    shutil.rmtree(f"{work}/files")  # its mail does not depend on these
    (shelf / "photos").mkdir()
    with open(f"{later}/messages.jsonl", "a") as messages:
        messages.write("\n")
    partial = read("log", "--jsonl")
    assert (partial.status, partial.out) == (1, live[1])
    assert f"{later}: messages.jsonl has changed" in partial.err and "photos has no manifest" in partial.err
