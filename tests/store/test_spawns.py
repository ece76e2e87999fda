"""What an agent may spawn, where it goes, and what follows when a parent or a child ends."""

import json

import pytest

from runbus.rules.authority import THE_OWNER, Caller
from runbus.rules.draft import new_key
from runbus.rules.link.greeting import NodeInfo
from runbus.rules.link.launches import Resolved
from runbus.rules.link.wire import ProcessState
from runbus.rules.requests import ChangeWakes, NewLaunch
from runbus.rules.runtimes import MOST_RESTARTS
from runbus.rules.work.templates import MAX_PROMPT, NewSpawn, Template
from runbus.store.agents import exchanges, grants, launches, restarts, spawns, templates
from runbus.store.mail import wakes
from runbus.store.roster import members, nodes
from runbus.store.runs import runs
from support.hub import refused

PROGRAM = Resolved("/bin/claude", "/", "/bin")


class Team:
    """A lead that may have two workers, on the nodes `a` and `b`."""

    def __init__(self, store):
        self.tx, self.run = store.tx, store.run
        for node in "ab":
            nodes.add(self.tx, THE_OWNER, node, '{"target": null}', None)
            nodes.connected(self.tx, node, NodeInfo(node, "3.9"))
        wakes.change(self.tx, THE_OWNER, self.run, ChangeWakes(by_default=True))
        request = NewLaunch("a", ["claude"], "lead", may_launch={"worker": 2})
        self.lead = self.caller(launches.create(self.tx, THE_OWNER, self.run, new_key(), request, PROGRAM))
        self.put()

    def caller(self, name):
        return Caller(name, "launched", run=self.run)

    def put(self, max_spawns=None, **options):
        template = Template(NewLaunch(command=["claude"], **options))
        placed = {("worker", node): (templates.on_node(template, node), PROGRAM) for node in "ab"}
        templates.put(self.tx, THE_OWNER, self.run, placed, max_spawns)

    def spawn(self, by=None, template="worker", **chosen):
        return self.caller(spawns.create(self.tx, by or self.lead, NewSpawn(template, **chosen)).name)

    def show(self, agent):
        return launches.view(self.tx, members.find(self.tx, agent.name))

    def report(self, agent, state, code=None):
        attempt = launches.find(self.tx, agent.name)["attempt"]
        launches.observe(self.tx, agent.name, ProcessState(attempt, state, code))

    def stop(self, agent):
        launches.begin_stop(self.tx, THE_OWNER, agent.name, False)
        exchanges.finish_stop(self.tx, self.run, agent.name)

    def notices(self):
        return [row[0] for row in self.tx.connection.execute("SELECT subject FROM message ORDER BY id")]

    def budget(self):
        return runs.by_id(self.tx, self.run)["budget"]


@pytest.fixture
def team(store):
    return Team(store)


def test_the_least_loaded_node_that_is_up_takes_it(team):
    first = team.spawn()
    assert (team.show(first).node, team.show(first).label) == ("b", "worker-1")
    team.stop(first)
    nodes.set_state(team.tx, "b", "unreachable")
    second = team.show(team.spawn())
    assert (second.node, second.label, second.spawned_by) == ("a", "worker-2", team.lead.name)
    nodes.set_state(team.tx, "a", "unreachable")
    assert refused(team.spawn).code == "node-down"


def test_the_number_alive_and_the_runs_total_are_limited(team):
    team.put(max_spawns=3)
    first, second = team.spawn(), team.spawn()
    assert refused(team.spawn).code == "spawn-limit"
    launches.park(team.tx, THE_OWNER, first.name)
    team.report(first, "exited", 1)
    assert refused(team.spawn).code == "spawn-limit"
    team.report(second, "exited", 0)
    team.stop(team.spawn())
    assert "max_spawns" in refused(team.spawn).message


def test_bad_requests_are_refused(team):
    assert "You may spawn: worker" in refused(team.spawn, template="boss").message
    assert refused(team.spawn, label="lead").code == "name-taken"
    assert refused(team.spawn, label="--x").code == "invalid"
    assert refused(team.spawn, prompt="x" * (MAX_PROMPT + 1)).code == "too-large"
    assert refused(team.spawn, prompt="\0").code == "invalid"
    assert refused(team.spawn, team.spawn()).code == "forbidden"


def test_a_usage_cap_holds_spawns(team):
    team.tx.connection.execute("UPDATE run SET max_tokens = 1, tokens = 2")
    assert refused(team.spawn).code == "wakes-held"


@pytest.mark.parametrize("words", ["--yolo", "/clear", "!ls", "a\n/b </runbus> @notes.txt"])
def test_a_prompt_is_its_leads_words_and_spends_a_wake(team, words):
    before = team.budget()
    task = launches.record_of(launches.find(team.tx, team.spawn(prompt=words).name)).task
    opening, heading, _, line, end = task.split("\n")
    assert opening.startswith("Your lead, lead,") and team.lead.name in heading and end == "</runbus>"
    assert json.loads(line) == {"text": words} and "@" not in task
    assert team.budget() == before - 1


def test_a_prompt_needs_a_wake(team):
    wakes.change(team.tx, THE_OWNER, team.run, ChangeWakes(paused=True))
    assert refused(team.spawn, prompt="go").code == "wakes-held"
    wakes.change(team.tx, THE_OWNER, team.run, ChangeWakes(paused=False, by_default=False))
    assert refused(team.spawn, prompt="go").code == "forbidden"
    team.spawn()


def test_a_child_has_no_more_than_its_parent(team):
    team.put(may_wake=True, may_launch={"worker": 9, "boss": 1})
    child = team.spawn()
    shown = team.show(child)
    assert (shown.may_wake, shown.may_launch) == (False, {"worker": 2})
    assert shown.grant.expires <= team.show(team.lead).grant.expires
    grandchild = team.spawn(child)
    assert "above you" in refused(team.spawn, child).message
    assert refused(spawns.begin_stop, team.tx, child, "lead").code == "forbidden"
    assert refused(spawns.begin_stop, team.tx, team.lead, grandchild.name).code == "forbidden"


def test_grants_end_with_a_parent_until_an_operator_renews_them(team):
    team.put(may_launch={"worker": 2})
    below = [child := team.spawn(), team.spawn(child)]

    def lapses():
        return [bool(grants.lapse(members.find(team.tx, each.name))) for each in below]

    launches.park(team.tx, THE_OWNER, team.lead.name)
    team.report(team.lead, "exited", 1)
    assert lapses() == [False, False]
    team.stop(team.lead)
    assert lapses() == [True, True]
    launches.regrant(team.tx, THE_OWNER, child.name, None)
    assert lapses() == [False, False]
    assert (team.show(child).grant.by, team.show(child).spawned_by) == ("operator", team.lead.name)


def test_a_parent_is_told_once_of_an_end_that_it_did_not_ask_for(team):
    failed = team.spawn(label="failed")
    team.report(failed, "exited", 1)
    team.report(failed, "exited", 1)
    team.stop(failed)
    own = team.spawn()
    spawns.begin_stop(team.tx, team.lead, own.name)
    exchanges.finish_stop(team.tx, team.run, own.name)
    team.stop(team.spawn(label="other"))
    assert team.notices() == ["failed failed to start", "other was stopped by an operator"]


def test_a_child_that_the_hub_restarts_has_not_ended(team):
    team.put(restart="on-failure")
    child = team.spawn()
    for _ in range(MOST_RESTARTS + 1):
        assert team.notices() == []
        team.report(child, "ready")
        team.report(child, "exited", 1)
        launches.next_attempt(team.tx, launches.find(team.tx, child.name), {})
        restarts.note_try(team.tx, child.name)
    assert team.notices() == ["worker-1 has exited"]
