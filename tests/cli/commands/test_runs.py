"""Which run a command means, when it names none, or one whose name has passed on."""

from support.hub import note, refused
from support.party import Party


def test_the_only_open_run_needs_no_naming(hub):
    assert "No run is open" in hub.runbus("log").err
    hub.client.close_run(hub.client.create_run("old").id)
    assert "name a closed one with --run: old" in hub.runbus("log").err

    hub.client.create_run("work")
    send = ["send", "--to", "operator", "--key", "k", "hello", "--json"]
    sent = hub.runbus(*send).ok
    assert hub.runbus("wait", "--json").ok["id"] == sent["id"]
    assert [it["message"] for it in hub.runbus("receipts", "--json").ok] == [sent["id"]]
    assert hub.runbus("run", "wakes", "--add", "1", "--json").ok["name"] == "work"

    hub.client.create_run("second")
    assert "Several runs are open: second, work." in hub.runbus("send", "--to", "operator", "again").err
    assert hub.runbus(*send).ok == sent
    assert (hub.texts("work"), hub.texts("second")) == (["hello"], [])


def test_a_name_that_has_passed_on_means_the_open_run_or_else_the_newest(hub):
    hub.client.create_run("team")
    hub.client.send(note("first", "operator"), "team")
    hub.client.finish("team", successor="team")
    hub.client.send(note("second", "operator"), "team")
    assert [it["body"]["text"] for it in hub.runbus("log", "--run", "team", "--json").ok] == ["second"]
    hub.client.finish("team")
    assert hub.texts("team") == ["second"]


def test_what_cannot_be_undone_never_guesses_its_run(hub, run, tmp_path):
    archive = ["bus-archive", "--output", tmp_path / "out", "--confirm", "--json"]
    for command in (archive, ["run", "close", "--json"], ["run", "finish", "--confirm", "--json"]):
        assert hub.runbus(*command).code == "usage"
    assert refused(hub.client.close_run, "-").code == refused(hub.client.finish, "-").code == "invalid"
    hub.client.finish(run, successor=run)
    assert hub.runbus(*archive, "--run", run).code == "ambiguous"
    assert [it.state for it in hub.client.runs()] == ["closed", "open"]


def test_a_launch_needs_neither_run_nor_node(hub, run):
    agent = hub.runbus("launch", "--headless", "--json", "--", "sleep", "600").ok
    assert (agent["run"], agent["node"]) == (run, "local")


def test_waking_can_be_switched_on_and_off_even_for_general(hub):
    assert hub.runbus("run", "wakes", "general", "--on", "--json").ok["wakes"]["by_default"]
    party = Party(hub)
    party.run = "general"
    first, second = party.wakeable("a"), party.wakeable("b")
    assert party.receipt(first.send(note("up", "b"))).direct

    before = hub.client.last_event()
    assert not hub.runbus("run", "wakes", "general", "--off", "--json").ok["wakes"]["by_default"]
    assert next(hub.client.events("general", after=before)).kind == "run"
    assert not party.receipt(second.send(note("later", "a"))).direct
    assert refused(second.send, note("now", "a", mode="direct")).code == "forbidden"
    assert [it.detail for it in hub.client.audit() if it.action == "run.wakes"] == ["on", "off"]
    assert hub.runbus("run", "wakes", "general", "--on", "--off", "--json").code == "usage"


def test_a_finish_says_how_many_tasks_it_leaves_undone(api):
    first, *_ = (api.runbus("task", "add", title, "--run", api.run).ok["id"] for title in "abc")
    assert api.runbus("task", "cancel", first).ok
    assert "leave 2 tasks undone" in api.hub.runbus("run", "finish", api.run).err
