"""The routes that the console's views are drawn from."""

import json

import pytest

from runbus.node.layout import Spool
from runbus.node.notify_fifo import notify_helper
from runbus.rules.draft import Draft
from runbus.rules.requests import NewLaunch
from support.hub import note
from support.waiting import until


@pytest.fixture
def get(shared):
    token = shared.token("ada")

    def call(path):
        status, document = shared.http("GET", f"/v1/{path}", token=token)
        assert status == 200, document
        return document

    return call


@pytest.fixture
def post(shared, room):
    """Sends a typed body to the owner, from the owner or from another operator."""

    def send(kind, sender=None, **body):
        if not sender:
            return shared.client.send(Draft(kind, body, ["operator"]), room).id
        draft = json.dumps({"type": kind, "body": body, "to": ["operator"]})
        return shared.http("POST", f"/v1/runs/{room}/messages", draft, token=shared.token(sender, "send"))[1][
            "id"
        ]

    return send


def ids(entries):
    return [each["message"]["id"] for each in entries]


def test_threads_come_by_their_last_turn_and_page_without_repeats(room, get, post):
    old, middle, new = (post("question", text=text) for text in "abc")
    then = get(f"runs/{room}/threads")[0]["position"]
    replies = [post("answer", re=old, text=str(number)) for number in range(5)]
    first, second = get(f"runs/{room}/threads?limit=2")
    assert (ids([first["first"], second["first"]]), first["replies"]) == ([old, new], 5)
    assert ids(first["latest"]) == replies[2:]
    assert [each["state"] for each in first["first"]["receipts"]] == ["tool-read"]
    assert ids(each["first"] for each in get(f"runs/{room}/threads?before={second['position']}")) == [middle]
    held = get(f"runs/{room}/threads?until={then}")
    assert (ids(each["first"] for each in held), held[-1]["replies"]) == ([new, middle, old], 0)
    assert ids(get(f"runs/{room}/threads/{replies[0]}")["latest"]) == replies


def test_the_feed_filters_and_consumes_nothing(shared, room, get, post):
    mine, theirs = post("note", text="a"), post("cost", "ada", consumed="1", produced="2")
    shared.token("ada", "send")
    other = shared.client.send(note("b", "ada"), room).id
    assert ids(get(f"feed?run={room}")) == [other, theirs, mine]
    assert ids(get(f"feed?run={room}&type=cost")) == ids(get(f"feed?run={room}&sender=ada")) == [theirs]
    assert ids(get("feed?recipient=ada&limit=1")) == [other]
    assert set(shared.states(room).values()) == {"host-stored"}


def test_findings_are_ordered_by_each_rankers_latest_score(room, get, post):
    low, high, unranked = (post("finding", claim=claim, provenance="computed") for claim in "abc")
    for sender, finding, score in ((None, low, 1), (None, low, 0), ("ada", low, 0.5), (None, high, 0.75)):
        post("rank", sender, re=finding, score=score, basis="checked")
    board = get(f"runs/{room}/boards/findings")
    assert [(each["message"]["id"], each["score"], each["rankers"]) for each in board["cards"]] == [
        (high, 0.75, 1),
        (low, 0.25, 2),
        (unranked, None, 0),
    ]
    assert [rank["body"]["score"] for rank in board["cards"][1]["ranks"]] == [0.5, 0]
    assert ids(get(f"runs/{room}/boards/findings?offset=1&limit=1")["cards"]) == [low]


def test_the_boards_hold_open_questions_and_each_paths_last_handoff(room, get, post):
    answered, still_open = post("question", text="a"), post("question", text="b")
    post("answer", "ada", re=answered, text="c")
    handoffs = [post("handoff", path=path, status="draft") for path in "xyx"]
    assert ids(get(f"runs/{room}/boards/questions")["cards"]) == [still_open]
    assert ids(get(f"runs/{room}/boards/handoffs")["cards"]) == [handoffs[2], handoffs[1]]
    assert get(f"runs/{room}/summary")["boards"] == {"findings": 0, "questions": 1, "handoffs": 2, "costs": 0}
    assert get(f"runs/{room}/pairs") == [
        {"sender": "operator", "recipient": "operator", "messages": 5},
        {"sender": "ada", "recipient": "operator", "messages": 1},
    ]


def test_the_overview_names_what_needs_a_human_most_urgent_first(shared, room, get):
    run = shared.client.change_wakes(room, paused=True).id
    agent = shared.puppet(room, grant_seconds=3600)
    agent.drop("0.json", {"key": "k", **vars(note("t", "nobody"))})  # so its tool never shows the refusal
    until(lambda: notify_helper(Spool(str(agent.spool))) and not agent.files("outbox"))
    failed = shared.client.launch(room, NewLaunch("local", ["false"], headless=True)).name
    shared.becomes(failed, "exited")
    sent = shared.client.send(note("t", agent.name), room)
    shared.reaches(room, sent, "node-stored")
    with shared.database() as db, db:
        db.execute(
            "UPDATE delivery SET state = 'uncertain', since = '2000-01-01T00:00:00+00:00' WHERE run = ?",
            [run],
        )
    found = [(each["kind"], each["agent"]) for each in get("overview")["concerns"] if each["run_id"] == run]
    assert found == [
        ("agent", failed),
        *((kind, agent.name) for kind in ("uncertain", "refusal", "grant")),
        ("wakes", None),
    ]


def test_traffic_counts_the_last_hour_only(hub, run):
    token = hub.token("ada")
    assert hub.http("GET", "/v1/traffic", token=token)[1] == [0] * 60
    hub.client.send(note("old", "operator"), run)
    with hub.database() as db, db:
        db.execute("UPDATE traffic SET minute = '2000-01-01T00:' || substr(minute, 15)")
    for text in "ab":
        hub.client.send(note(text, "operator"), run)
    counts = hub.http("GET", "/v1/traffic", token=token)[1]
    assert sum(counts) == sum(counts[-2:]) == 2
