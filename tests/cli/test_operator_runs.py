"""Which run a command means, when it names none, or one whose name has passed on."""

from support.hub import note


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
