from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from runbus.rules.limits import Limits
from runbus.store.db.sql import Session
from runbus.transport.http.routes.metrics import family, hub_families
from support.hub import note
from support.party import Party


def samples(text):
    return [sample for each in text_string_to_metric_families(text) for sample in each.samples]


def test_an_observer_gets_the_hubs_figures_and_nobody_else_does(shared, room):
    shared.puppet(room)
    sent = [shared.client.send(note("private words", "operator"), room) for _ in range(3)]
    shared.client.read(sent[0].id, room)
    with shared.response("GET", "/metrics", token=shared.token("prometheus")) as response:
        assert response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
        text = response.read().decode()

    def values(name, **labels):
        return [it.value for it in samples(text) if it.name == name and labels.items() <= it.labels.items()]

    assert values("runbus_messages_total", run=room) == [3]
    for state, count in {"host-stored": 2, "tool-read": 1, "failed": 0}.items():
        assert values("runbus_deliveries", run=room, state=state) == [count]
    assert values("runbus_agents", run=room, node="local", state="ready") == [1]
    assert values("runbus_node_state", node="local", state="connected") == [1]
    assert values("runbus_capacity_allowed", limit="runs") == [10_000]
    assert values("process_resident_memory_bytes")[0] > 1e7
    assert "private words" not in text
    assert shared.http("GET", "/metrics")[0] == 401
    assert shared.http("GET", "/metrics", token=Party(shared).join().token)[0] == 403


def test_a_label_cannot_add_a_sample():
    label = 'a\\n"} 1\nforged{b="\\'
    (only,) = samples(family("runbus_x", "About.", [({"run": label}, 7)]))
    assert (only.labels, only.value) == ({"run": label}, 7)


def test_a_scrape_does_no_more_work_as_history_grows(hub, run):
    def steps_after(messages):
        for _ in range(messages):
            hub.client.send(note("t", "operator"), run)
        steps = []
        with closing(Session(hub.state / "runbus.db")) as db:
            db.connection.set_progress_handler(lambda: steps.append(1), 1)
            list(hub_families(db, Limits()))
        return len(steps)

    hub.node_becomes("local", "connected")
    assert 0 < steps_after(1) == steps_after(50)
