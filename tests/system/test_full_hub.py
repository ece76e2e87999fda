"""Outboxes that wait at a limit, and move again."""

from runbus.rules.limits import Limits
from support.history import History
from support.hub import note, refused
from support.offered import run_offered
from support.party import Party
from support.waiting import until


def test_an_outbox_waits_for_room_and_moves_in_order_as_mail_is_read(hub, run):
    hub.restart("[limits]\nunresolved = 2")
    agent = hub.puppet(run)
    incoming = hub.client.send(note("in", agent.name), run)
    assert agent.mail.send(note("0", "operator")).sent
    for text in "123":
        assert "`unresolved` limit" in agent.mail.send(note(text, "operator")).waiting
    assert refused(hub.client.send, note("more", agent.name), run).code == "capacity"
    until(lambda: "`unresolved` limit" in (hub.client.agent(agent.name).waiting or ""))
    assert len(agent.mail.client.receipts()) == 1  # a request is not held up

    agent.mail.read(incoming.id)
    for seq in range(1, 5):
        assert hub.client.read(f"{agent.name}-{seq}", run).body == {"text": str(seq - 1)}
        until(lambda seq=seq: len(hub.texts(run)) >= min(seq + 2, 5))
    until(lambda: not agent.files("outbox") and not hub.client.agent(agent.name).waiting)
    assert agent.mail.rejects() == []


def test_a_hub_that_is_full_for_good_still_reads_stops_and_closes(hub, run):
    hub.restart("[limits]\nmessages = 1\nrejects = 1")
    patient, hasty, sloppy = (hub.puppet(run) for _ in range(3))
    only = hub.client.send(note("only", patient.name), run)
    for agent in (patient, hasty, hasty):
        assert "`messages` limit" in agent.mail.send(note("held", "operator")).waiting
    assert refused(sloppy.mail.send, note("first", "nobody")).code == "unknown-recipient"
    assert "`rejects` limit" in sloppy.mail.send(note("second", "nobody")).waiting
    patient.mail.read(only.id)
    hub.reaches(run, only, "tool-read")

    assert hub.client.stop_agent(hasty.name).state == "stopping"
    stopped = hub.client.stop_agent(hasty.name, reject_waiting=True)
    assert (stopped.state, [each.code for each in stopped.rejects]) == ("stopped", ["capacity"] * 2)

    hub.restart("[limits]\nmessages = 2")
    until(lambda: hub.texts(run) == ["only", "held"] and len(sloppy.mail.rejects()) == 2)
    for agent in (patient, sloppy):
        assert hub.client.stop_agent(agent.name).state == "stopped"
    hub.client.read(f"{patient.name}-1")
    assert hub.client.close_run(run).state == "closed"


def test_status_warns_of_runs_and_refusals_from_80_percent(hub, run):
    hub.restart("[limits]\nruns = 5\nrejects = 5")
    agent = hub.puppet(run)
    for number in range(1, 5):
        refused(agent.mail.send, note("t", "nobody"))
        if number > 1:
            hub.client.create_run(f"run-{number}")
        warnings = " ".join(hub.client.status().warnings)
        assert [f"`{limit}` under [limits]" in warnings for limit in ("runs", "rejects")] == [number == 4] * 2


def test_the_command_that_a_warning_offers_ends_it(hub, run):
    def warning(limit):
        return next((each for each in hub.client.status().warnings if f"`{limit}`" in each), None)

    hub.restart("[limits]\nunresolved_per_recipient = 1\nmessages = 3\nnode_archives = 1")
    party = Party(hub)
    agent, member = hub.puppet(run), party.join()
    for name, where, verb in (
        ("operator", run, "read"),
        (agent.name, run, "stop"),
        (member.name, party.run, "revoke"),
    ):
        hub.client.send(note("t", name), where)
        run_offered(hub, warning("unresolved_per_recipient"), verb)
        assert not warning("unresolved_per_recipient")
    run_offered(hub, warning("messages"), "finish", "--confirm")  # the answer to its question
    run_offered(hub, warning("node_archives"), "pull")
    hub.client.close_run(party.run)
    hub.restart("[limits]\nmessages = 1\nnode_archives = 1")
    run_offered(hub, warning("messages"), "bus-archive")
    assert hub.client.status().warnings == []


def test_archived_spools_warn_from_80_percent_and_their_limit_names_the_way_out(hub):
    hub.restart("[limits]\nnode_archives = 5")
    for name, warned in (("first", False), ("second", True)):  # each has two spools
        assert History(hub, name=name).archive().ok
        assert any("`node_archives`" in each for each in hub.client.status().warnings) == warned
    refusal = History(hub, name="third").archive().json["error"]["message"]
    assert "`node_archives` under [limits]" in refusal and "runbus node archives pull" in refusal


def test_nothing_expires_or_is_written_off_by_age(hub, run, far):
    agent, member = hub.puppet(run, "far"), Party(hub).join()
    hub.reaches(run, hub.client.send(note("t", agent.name), run), "node-stored")
    member.send(note("t", "operator", member.name))
    far.unplug()
    hub.kill()
    with hub.database() as db, db:
        for table, column in (
            ("run", "created"),
            ("message", "ts"),
            ("delivery", "since"),
            ("identity", "seen"),
        ):
            db.execute(f"UPDATE {table} SET {column} = '2001-01-01T00:00:00.000+00:00'")
    before = hub.tables()
    hub.start().node_becomes("far", "unreachable")
    after = hub.tables()
    assert all(before[table] == after[table] for table in ("run", "message", "delivery", "member", "launch"))
    assert (member.unread(), hub.client.unread()) == (1, 1)


def test_the_default_limits():
    assert vars(Limits()) == {
        "runs": 128,
        "messages": 16_384,
        "deliveries": 32_768,
        "unresolved": 4_096,
        "unresolved_per_recipient": 1_024,
        "rejects": 1_024,
        "node_archives": 8_192,
        "file_bytes": 2**30,
        "total_file_bytes": 16 * 2**30,
    }
