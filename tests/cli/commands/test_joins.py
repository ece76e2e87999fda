"""Inviting agents that already run, looking after them, and finding what was said."""

import shlex

import pytest

from runbus.rules.roster import Profile
from runbus.rules.wakes import Binding
from support.hub import note, refused
from support.party import Party


@pytest.fixture
def party(shared):
    return Party(shared)


def code_in(printed, hub):
    *command, code = shlex.split(printed.out)
    assert command == ["runbus-agent", "join", "--hub", hub.url, "--invite"]
    return code


def test_an_invite_is_the_command_to_run_and_can_be_listed_and_revoked(shared, party):
    printed = shared.runbus("invite", "--run", party.run, "--expires", "10m")
    assert "expires in 10m" in printed.err
    member = party.enter(code_in(printed, shared))
    assert member.whoami().run == party.run

    spare = shared.runbus("invite", "--run", party.run, "--json").ok
    listed = shared.runbus("invite", "list").out
    assert spare["id"] in listed and member.name in listed and spare["invite"] not in listed
    assert shared.runbus("invite", "--json", "revoke", spare["id"]).ok["run"] == party.run
    assert refused(party.enter, spare["invite"]).code == "bad-invite"


def test_a_joined_agent_is_moved_revoked_and_rekeyed_by_its_label(shared, party):
    member, elsewhere = party.join("a"), Party(shared)
    Party(shared).join("a")
    shared.client.send(note("unread", "a"), party.run)
    move = ["agent", "move", "a", "--run", party.run, "--to", elsewhere.run]
    assert "--cancel-unread" in shared.runbus(*move).err
    assert (
        shared.runbus(*move, "--cancel-unread").out
        == f"Moved. It is now a in {elsewhere.run} ({member.name}).\n"
    )
    assert shared.runbus("agent", "revoke", "a", "--run", elsewhere.run, "--json").ok["state"] == "left"
    assert refused(member.whoami).code == "unauthenticated"
    again = party.enter(code_in(shared.runbus("agent", "rekey", member.name, "--to", party.run), shared))
    assert (again.name, again.whoami().run) == (member.name, party.run)


def test_the_directory_shows_presence_role_and_purpose_and_is_searchable(shared, party):
    member = party.join("a", profile=Profile(f"Reviews\n\x1b[2J{party.run}", model="m1"))
    party.join("b")
    member.bind(Binding("s1", "approval"))
    assert shared.runbus("agent", "role", member.name, "host", "--json").ok["role"] == "host"
    _, row = shared.runbus("agent", "list", "REVIEWS", party.run).out.splitlines()
    expected = (
        f"{party.run} a {member.name} ready waits for approval host (joined) Reviews \\u001b[2J{party.run}"
    )
    assert row.split() == expected.split()
    assert "No agent fits" in shared.runbus("agent", "list", "reviews", "nothing", "--run", party.run).out
    shown = " ".join(shared.runbus("agent", "show", member.name).out.split())
    for fact in ("role host", "presence waits for approval", "model m1", "adapter its own MCP server"):
        assert fact in shown


def test_a_thread_is_found_by_search_and_neither_reads_it(shared, party):
    a, b = party.join("a"), party.join("b")
    first = a.send(note("The connection was reset.", "b"))
    a.send(note("Reset the connection, please.", "b"))
    answer = b.reply(first.id, "Which one?")
    search = ["search", "--run", party.run]
    assert len(shared.runbus(*search, "connection", "reset", "--json").ok) == 2
    assert (
        f"runbus thread {first.id} --run {a.joined.run_id}" in shared.runbus(*search, '"connection was"').err
    )
    assert "raise --limit" in shared.runbus(*search, "reset", "--limit", "1").err
    lines = shared.runbus("thread", answer.id).out.splitlines()
    assert [line.strip() for line in lines[1::2]] == ["The connection was reset.", "Which one?"]
    assert (a.unread(), b.unread()) == (1, 1)
