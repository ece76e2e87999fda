"""A confirmation covers what was shown, and a finish does all of its plan or none."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from federation.stand_in import StandIn

from runbus.rules.requests import NewLaunch
from runbus.store.db.sql import timestamp
from support.hub import note, refused
from support.party import Party
from support.waiting import until

SLEEPER = NewLaunch("local", ["sleep", "600"], headless=True)


def with_last_words(hub, run, words, **options):
    """Launches an agent that runs `words` on SIGTERM."""
    ready = hub.folder / f"trapped-{run}"
    script = f"last() {{ {words}; exit; }}; trap last TERM; touch {ready}; while :; do sleep 0.1; done"
    name = hub.client.launch(run, NewLaunch("local", ["sh", "-c", script], headless=True, **options)).name
    until(ready.exists)
    return name


def test_a_finish_refuses_whoever_and_whatever_its_plan_did_not_show(shared):
    party, client = Party(shared), shared.client
    member, path = party.join(), f"/v1/runs/{party.run}/finish"

    def confirm(plan):
        return client.http.call("POST", f"{path}?confirmation={plan.get('confirmation')}", {"confirm": True})

    for change in (
        lambda: client.launch(party.run, SLEEPER),
        party.join,
        lambda: member.send(note("do not finish", "operator")),
    ):
        plan = client.http.call("GET", path)
        change()
        assert refused(confirm, plan).code == "unconfirmed"
    assert {each.state for each in client.agents(party.run)} == {"ready"}
    plan = client.http.call("GET", path)
    client.read(f"{member.name}-1", party.run)  # less to cancel needs no new yes
    assert confirm(plan)["state"] == "closed"


def test_last_words_are_named_and_hold_up_no_successor(shared):
    party = Party(shared)
    lead = party.join("lead")
    words = "runbus-agent send --to lead 'half done' & runbus-agent send --to nobody lost; wait"
    name = with_last_words(shared, party.run, words)
    done = shared.runbus("run", "finish", party.run, "--confirm", "--successor", f"after-{party.run}")
    assert done.status == 0, done.err
    assert f"{name}-1 to {lead.name}" in done.out and "'nobody' is not in the run" in done.out


def test_a_finish_stops_nobody_while_a_node_is_down_or_an_outbox_waits(hub, run, far):
    near, away = hub.puppet(run), hub.puppet(run, "far", client=hub.operator("ada", "launch"))

    def refusal():
        found = refused(hub.client.finish, run)
        assert {each.state for each in hub.client.agents(run)} == {"ready"} and near.processes()
        return found.message

    far.unplug()
    assert "far is not connected" in refusal() and hub.client.plan_finish(run).blocked
    far.plug_in()
    hub.client.revoke_token("ada")
    assert away.mail.send(note("held", "operator")).waiting
    until(lambda: hub.client.agent(away.name).waiting)
    assert f"runbus agent stop {away.name} --reject-waiting" in refusal()

    hub.client.regrant(away.name)
    until(lambda: not hub.client.agent(away.name).waiting)
    far.relay.freeze()  # the hub still takes the link for good
    with ThreadPoolExecutor() as pool:
        lost, finishing = far.relay.lost["up"], pool.submit(refusal)
        until(lambda: far.relay.lost["up"] > lost)
        far.unplug()
        assert "far" in finishing.result()


@pytest.mark.parametrize("trouble", ["crash", "failure"])
def test_nobody_enters_a_run_during_a_finish_and_a_failed_one_lets_them_in_again(hub, far, trouble):
    party, dying = Party(hub), hub.folder / "dying"
    script = f"trap 'touch {dying}' TERM; touch {dying}.not; while :; do sleep 0.1; done"
    hub.client.launch(party.run, NewLaunch("far", ["sh", "-c", script], headless=True))
    until(dying.with_suffix(".not").exists)
    finish = (
        "POST",
        f"/v1/runs/{party.run}/finish",
        json.dumps({"confirm": True}),
        {},
        hub.token("a", "admin"),
    )
    with ThreadPoolExecutor() as pool:
        finishing = pool.submit(hub.http, *finish)
        until(dying.exists)
        if trouble == "crash":
            hub.restart()
            assert refused(hub.client.launch, party.run, SLEEPER).code == "run-finishing"
            assert refused(party.join).code == "run-finishing"
            assert hub.client.finish(party.run).state == "closed"
        else:
            assert refused(party.join).code == "run-finishing"
            far.unplug()
            assert finishing.result()[1]["error"]["code"] == "run-busy"
            assert party.join().whoami().run == party.run


def test_a_finish_that_a_crash_cut_short_keeps_newcomers_out_for_ten_minutes(hub):
    party = Party(hub)

    def began(seconds_ago):
        with hub.database() as db, db:
            db.execute("UPDATE run SET finishing = ? WHERE name = ?", (timestamp(-seconds_ago), party.run))
        hub.restart()

    began(480)
    assert refused(party.join).code == "run-finishing"
    began(601)
    assert party.join().whoami().run == party.run


def test_revoking_a_token_ends_only_what_was_shown_to_depend_on_it(shared, room):
    call, ada = shared.client.http.call, shared.operator(room, "send")

    def revoke(use):
        return call("DELETE", f"/v1/tokens/{use['token']['id']}?confirmation={use.get('confirmation')}")

    def shown():
        return next(user["tokens"][0] for user in call("GET", "/v1/users") if user["name"] == room)

    before = shown()
    ada.invite()
    assert refused(revoke, before).code == "unconfirmed"
    assert revoke(shown())[0]["revoked"]


@pytest.mark.parametrize("ending", ["peer", "federation"])
def test_cutting_a_peer_off_fails_only_the_mail_that_was_counted(hub, run, ending):
    call = hub.client.http.call

    def end(shown):
        if ending == "peer":
            return call(
                "DELETE", f"/v1/peers?peer={peer}&confirmation={shown['peers'][0].get('confirmation')}"
            )
        return call("PUT", f"/v1/federation?confirmation={shown.get('confirmation')}", {"enabled": False})

    with StandIn() as other:
        other.answer, peer = lambda _: (503, {}), other.url
        hub.client.switch_federation(True, allow_http=True)
        hub.client.add_peer(other.url)
        before = call("GET", "/v1/federation")
        sent = hub.client.send(note("hi", other.carol), run)
        assert refused(end, before).code == "unconfirmed"
        end(call("GET", "/v1/federation"))
        hub.reaches(run, sent, "failed")
