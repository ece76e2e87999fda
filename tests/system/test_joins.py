"""Agents that join: invites, moving, leaving, revocation, re-keying, roles and profiles."""

import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from runbus.client import Client
from runbus.client.http import HttpChannel
from runbus.client.joined import join
from runbus.rules.draft import report_draft
from runbus.rules.joining import Join, NewInvite
from runbus.rules.roster import Profile
from support.hub import note, refused
from support.party import Member, Party
from support.waiting import until


@pytest.fixture
def party(shared):
    return Party(shared)


def test_a_join_repeats_with_its_key_and_its_invite_admits_nobody_else(shared, party):
    code = party.invite().invite
    first = party.enter(code, key="k", label="a")
    assert party.enter(code, key="k", label="a").joined == first.joined
    assert party.enter(code, token=first.token).joined == first.joined
    assert refused(party.enter, code, key="k", label="b").code == "key-reused"
    assert refused(party.enter, code, key="other", label="a").code == "bad-invite"
    assert [each.name for each in first.agents()] == [first.name]
    stored = "".join(path.read_text("latin-1") for path in shared.state.glob("runbus.db*")) + shared.log()
    assert first.name in stored and code not in stored and first.token not in stored


def test_of_many_who_race_for_one_invite_one_gets_in(shared, party):
    code = party.invite().invite
    with ThreadPoolExecutor(8) as pool:
        failures = [each.exception() for each in [pool.submit(party.enter, code) for _ in range(8)]]
    assert [each.code for each in failures if each] == ["bad-invite"] * 7
    assert len(shared.client.agents(party.run)) == 1


def test_a_refused_join_does_not_spend_the_invite(party):
    holder, code = party.join("a"), party.invite().invite
    for fields, reason in (
        ({"label": "a"}, "name-taken"),
        ({"label": holder.name}, "name-taken"),
        ({"label": "operator"}, "name-taken"),
        ({"label": "two words"}, "invalid"),
        ({"run": "general"}, "wrong-run"),
        ({"profile": Profile("x" * 501)}, "invalid"),
        ({"token": party.hub.token("ada", "admin")}, "forbidden"),
    ):
        assert refused(party.enter, code, **fields).code == reason
    assert party.enter(code, label="b", run=party.run).whoami().label == "b"


def test_an_invite_ends_with_its_time_its_makers_token_or_its_run(shared, party):
    brief, last = party.invite(seconds=1), party.invite()
    orphan = shared.operator(party.run, "send").invite(NewInvite(party.run))
    shared.client.revoke_token(party.run)
    until(lambda: brief.id not in [each.id for each in shared.client.invites()])
    assert {refused(party.enter, each.invite).code for each in (brief, orphan)} == {"bad-invite"}
    shared.client.close_run(party.run)
    assert refused(party.enter, last.invite).code == refused(party.invite).code == "run-closed"


def test_only_the_controllers_account_joins_without_an_invite(shared):
    for stranger in (HttpChannel(shared.url), shared.operator("ada", "admin").http):
        assert refused(join, stranger, Join()).code == "bad-invite"
    first = join(shared.client.http, Join(), key="no invite")
    assert first.run == "general"
    assert join(shared.client.http, Join(token=first.token)) == first
    repeated = join(shared.client.http, Join(), key="no invite")
    assert Member(shared.url, repeated).whoami().name == first.name


def test_moving_takes_an_invite_and_unread_mail_must_be_cancelled(shared, party):
    mover, friend, there = party.join("a"), party.join(), Party(shared)
    unread, code = friend.send(note("t", "a")), there.invite().invite
    assert refused(join, shared.client.http, Join(run=there.run, token=mover.token)).code == "wrong-run"
    assert refused(there.enter, code, token=mover.token).code == "unread-mail"
    moved = there.enter(code, token=mover.token, cancel_unread=True).joined
    assert (moved.name, moved.token, moved.run, moved.label) == (mover.name, mover.token, there.run, "a")
    assert party.receipt(unread).state == "cancelled"
    assert refused(friend.send, note("t", mover.name)).code == "recipient-gone"
    assert refused(mover.send, note("t", friend.name), party.run).code == "unknown-run"


def test_a_move_that_is_refused_cancels_nothing(shared, party):
    mover, there = party.join("a"), Party(shared)
    there.join("a")
    shared.client.send(note("t", "a"), party.run)
    assert refused(shared.client.move_agent, mover.name, there.run, cancel_unread=True).code == "name-taken"
    assert (mover.whoami().run, mover.unread()) == (party.run, 1)


def test_sequence_numbers_count_per_run_and_go_on_after_a_return(shared, party):
    mover, ids = party.join(), []
    for run in (party.run, Party(shared).run, party.run):
        shared.client.move_agent(mover.name, run)
        ids.append(mover.send(note("t", "operator")).id)
    assert ids == [f"{mover.name}-{seq}" for seq in (1, 1, 2)]


@pytest.mark.parametrize("departure", ["left", "moved"])
def test_a_stored_send_gets_its_first_result_though_its_sender_is_no_longer_there(shared, party, departure):
    member = party.join()
    sent = member.send(note("t", "operator"), party.run, key="k")
    member.leave() if departure == "left" else shared.client.move_agent(member.name, Party(shared).run)
    assert member.send(note("t", "operator"), party.run, key="k") == sent


def test_leaving_frees_the_label_and_the_run_and_keeps_the_name(shared, party):
    member = party.join("a")
    shared.client.send(note("t", "a"), party.run)
    assert f"agent revoke {member.name}" in refused(shared.client.close_run, party.run).message
    assert refused(member.leave).code == "unread-mail"
    assert member.leave(cancel_unread=True).run is None
    assert {refused(call).code for call in (member.inbox, member.agents, member.due)} == {"unknown-run"}
    heir = party.join("a")
    assert shared.client.send(note("t", "a"), party.run).deliveries[0].to == heir.name
    heir.leave(cancel_unread=True)
    assert shared.client.close_run(party.run).state == "closed"
    assert Party(shared).join(token=member.token).name == member.name


def test_revoking_ends_waits_cancels_mail_and_closes_every_way_back(shared, party):
    code = party.invite().invite
    member = party.enter(code, key="k")
    rekey = party.invite(agent=member.name).invite
    unread = shared.client.send(note("t", member.name), party.run)
    silent = party.join("silent")  # a sender who went with the revocation would also end the wait
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(member.inbox, sender=silent.name, wait=60)
        shared.client.revoke_agent(member.name)
        assert waiting.exception(30).code == "unauthenticated"
    assert party.receipt(unread).state == "cancelled"
    assert refused(party.enter, code, key="k").code == "agent-gone"
    assert refused(party.enter, rekey).code == "bad-invite"
    assert refused(party.join, token=member.token).code == "unauthenticated"


def test_rekeying_keeps_name_label_and_mail_and_ends_the_old_token(shared, party):
    old = party.join("a")
    sent = shared.client.send(note("t", "a"), party.run)
    assert refused(shared.operator("ada", "send").invite, NewInvite(agent=old.name)).code == "forbidden"
    code = shared.client.invite(NewInvite(agent=old.name)).invite
    assert old.unread() == 1
    new = party.enter(code, key="k", token=old.token)
    assert party.enter(code, key="k", token=old.token).joined == new.joined
    assert (new.name, new.whoami().label, new.inbox()[0].id) == (old.name, "a", sent.id)
    assert refused(old.whoami).code == "unauthenticated"


def test_a_repeated_join_never_answers_with_a_token_that_has_been_replaced(party):
    code = party.invite().invite
    party.enter(party.invite(agent=party.enter(code, key="k").name).invite)
    assert "rekey" in refused(party.enter, code, key="k").message


def test_a_launched_agent_cannot_be_moved_revoked_or_rekeyed(shared, room, party):
    name, client = shared.puppet(room).name, shared.client
    assert refused(client.move_agent, name, party.run).code == "not-joined"
    assert refused(client.revoke_agent, name).code == refused(party.invite, agent=name).code == "not-joined"


def test_reports_go_to_the_host_or_else_to_the_admins(shared, party):
    reporter, host = party.join(), party.join("h")
    admin = Client(shared.url, shared.token(party.run, "admin"))
    shared.token("onlooker")

    def reached(sender):
        return {each.to for each in sender.send(report_draft("It is slow.")).deliveries}

    admins = reached(reporter)
    assert {"operator", party.run} <= admins and not {"onlooker", host.name} & admins
    admin.set_role("h", "host", party.run)
    assert (host.whoami().role, reached(reporter), reached(host)) == ("host", {host.name}, admins)
    host.leave(cancel_unread=True)
    assert reached(reporter) == admins
    assert party.join(token=host.token).whoami().role == "agent"


def test_a_profile_changes_field_by_field_and_is_searchable_within_the_run(shared, party):
    member, other = party.join(profile=Profile("Reviews the Straße parser", "m1", "p")), party.join()
    assert member.profile(Profile(model="m2", project="")) == Profile("Reviews the Straße parser", "m2")
    assert [each.name for each in other.agents(matching="STRASSE m2")] == [member.name]
    assert other.agents(matching="parser m1") == other.agents(matching="%") == []
    assert Party(shared).join().agents(matching="parser") == []
    assert member.name in [each.name for each in shared.client.directory("strasse")]


@pytest.mark.parametrize("ending", ["expiry", "revocation"])
def test_a_join_repeats_with_its_key_after_its_invite_has_ended(shared, party, ending):
    invite = party.invite(seconds=2 if ending == "expiry" else None)
    first = party.enter(invite.invite, key="k")
    if ending == "revocation":
        shared.client.revoke_invite(invite.id)
    until(lambda: invite.id not in [each.id for each in shared.client.invites()])
    party.invite()  # which sweeps expired ones away
    assert party.enter(invite.invite, key="k").joined == first.joined
    assert refused(party.enter, invite.invite, key="other").code == "bad-invite"
    assert refused(party.enter, invite.invite, key="k", label="b").code == "key-reused"


def test_a_join_that_format_1_stored_repeats_with_its_key(shared, party):
    invite = party.invite()
    first = party.enter(invite.invite, key="k").joined
    with shared.database() as db, db:
        db.execute("UPDATE request SET sender = ? WHERE agent = ?", [f"join:{invite.id}", first.name])
    assert party.enter(invite.invite, key="k").joined == first
    assert refused(party.enter, invite.invite, key="other").code == "bad-invite"


def test_an_owners_join_is_hashed_as_format_1_hashed_it(shared, party):
    first = join(shared.client.http, Join(run=party.run))
    join(shared.client.http, Join(run=party.run, token=first.token))
    request = {"invite": None, "run": party.run, "label": None, "profile": None, "token": None}
    written = (
        json.dumps([request | {"cancel_unread": False}, holder], separators=(",", ":"))
        for holder in (None, first.name)
    )
    with shared.database() as db:
        stored = db.execute("SELECT content FROM request WHERE agent = ?", [first.name]).fetchall()
    assert set(stored) == {(sha256(each.encode()).digest(),) for each in written}


def test_a_move_repeats_with_its_key_and_keeps_its_token(party):
    mover, there = party.join(), Party(party.hub)
    code = there.invite().invite
    first, again = (there.enter(code, key="k", token=mover.token).joined for _ in range(2))
    assert first == again and (again.run, again.token) == (there.run, mover.token)


def test_a_rekey_that_names_no_run_leaves_the_agent_where_it_now_is(shared, party):
    member, there = party.join("a"), Party(shared)
    following, back, out = (
        shared.client.invite(NewInvite(run, member.name)) for run in (None, party.run, "general")
    )
    shared.client.move_agent(member.name, there.run)
    unread = shared.client.send(note("t", "a"), there.run)
    assert (following.run, {each.id: each.run for each in shared.client.invites()}[following.id]) == (
        party.run,
        there.run,
    )
    rekeyed = party.enter(following.invite)
    assert (rekeyed.joined.run, rekeyed.read(unread.id).run) == (there.run, there.run)
    assert [party.enter(each.invite).joined.run for each in (back, out)] == [party.run, "general"]


def test_a_rekey_returns_an_agent_to_its_last_run_or_to_general_once_that_is_closed(shared, party):
    name = party.join().name
    shared.client.revoke_agent(name)
    early, late = (shared.client.invite(NewInvite(agent=name)).invite for _ in range(2))
    assert party.enter(early).joined.run == party.run
    shared.client.finish(party.run)
    assert party.enter(late).joined.run == "general"
