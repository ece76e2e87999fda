"""Following a hub: events, long waits and pages."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

from support.hub import note, refused


def take(stream, count):
    """The next events of a bare stream."""
    lines = (line.decode().rstrip("\n").partition(": ") for line in stream)
    fields = list(islice((value for name, _, value in lines if name), 3 * count))
    events = [json.loads(data) for data in fields[2::3]]
    assert [(str(each["id"]), each["kind"]) for each in events] == list(
        zip(fields[::3], fields[1::3], strict=True)
    )
    return events


def test_a_stream_resumes_after_last_event_id_with_each_receipt_as_it_was(shared, room):
    token, path = shared.token("ada"), f"/v1/events?run={room}"
    agent = shared.puppet(room)
    shared.becomes(agent.name, "ready")
    with shared.response("GET", path, token=token) as stream:
        shared.client.create_run(f"{room}-2")
        sent = shared.client.send(note("t", agent.name), room)
        (first,) = take(stream, 1)
    assert (first["kind"], first["subject"], first["message"]["body"]) == ("message", sent.id, {"text": "t"})

    shared.reaches(room, sent, "node-stored")
    with shared.response(
        "GET", f"{path}&after=0", headers={"Last-Event-ID": first["id"]}, token=token
    ) as stream:
        agent.mail.read(sent.id)
        states = [each["receipt"]["state"] for each in take(stream, 4)]
    assert states == ["host-stored", "host-uncertain", "node-stored", "tool-read"]


def test_a_client_follows_events_across_a_crash_and_misses_none(hub, run):
    with closing(hub.client.events(run, after=0)) as events:
        texts = (event.message.body["text"] for event in events if event.message)
        hub.client.send(note("0", "operator"), run)
        assert next(texts) == "0"
        hub.restart()
        backlog = [str(number) for number in range(1, 210)]  # more than a page of events, or of any list
        for text in backlog:
            hub.client.send(note(text, "operator"), run)
        assert list(islice(texts, len(backlog))) == backlog
    ids = [f"operator-{seq}" for seq in range(1, 211)]
    assert [each.id for each in hub.client.log(run)] == [each.id for each in hub.client.inbox(run)] == ids
    assert [each.message for each in hub.client.receipts(run)] == ids


def test_a_wait_ends_with_the_first_message_that_fits_or_says_that_time_ran_out(shared, room):
    agent, waiter = shared.puppet(room, label="aide"), shared.new_client()
    earlier = agent.mail.send(note("earlier", "operator")).sent
    assert shared.client.wait(room, sender="aide", timeout=0).message.id == earlier.id
    assert refused(shared.client.wait, room, after=earlier.id, timeout=0.05).code == "timeout"
    with closing(waiter.http), ThreadPoolExecutor(1) as pool:
        waited = pool.submit(waiter.wait, room, sender="aide", after=earlier.id, timeout=30)
        shared.client.send(note("someone else's", "operator"), room)
        agent.mail.send(note("awaited", "operator"))
        assert waited.result().message.body == {"text": "awaited"}


def test_a_counted_model_call_is_told_to_an_operators_stream(api, stand_in):
    scout = stand_in()
    with api.hub.response("GET", "/v1/events", token=api.hub.token("ada")) as stream:
        assert stream.readline() == b": ready\n"
        scout.use("home-made", 10, 5)
        scout.settle()
        assert next(line for line in stream if line.startswith(b":")) == b": usage\n"
