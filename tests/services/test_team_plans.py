"""A team's plan, while its run and its agents change."""

import os
import signal
from contextlib import closing

from runbus.client import Client, teams
from runbus.rules.work.team import AgentEntry, Team, TeamUp
from runbus.store.runs import runs
from support.processes import is_running, written
from support.waiting import until


def test_a_plan_just_after_a_start_knows_who_ended_while_the_controller_was_down(hub, run):
    entry = AgentEntry(["sh", "-c", "echo $$ $PPID > pids; exec sleep 600"], headless=True, restart="never")
    request = TeamUp(Team(run, agents={"a": entry}), default_workspace=str(hub.home))
    teams.up(hub.client, request)
    pids = [int(it) for it in written(hub.home / "pids").split()]
    hub.kill()
    os.kill(pids[0], signal.SIGKILL)
    until(lambda: not any(map(is_running, pids)))
    hub.start()
    assert [it.action for it in teams.plan(hub.client, request).steps] == ["resume"]
    assert [(it.state, it.reachable) for it in teams.up(hub.client, request).agents] == [("ready", True)]


def test_a_plan_takes_up_a_run_that_another_call_makes_meanwhile(api, monkeypatch):
    name, check_new, made = f"{api.run}-team", runs.check_new, []

    def lose_the_race(db, **arguments):
        monkeypatch.setattr(runs, "check_new", check_new)
        with closing((other := Client(api.operator.http.address)).http):
            made.append(other.create_run(name).id)
        check_new(db, **arguments)

    monkeypatch.setattr(runs, "check_new", lose_the_race)
    plan = teams.plan(api.operator, TeamUp(Team(name, agents={"a": AgentEntry(["true"], headless=True)})))
    assert [plan.run_id] == made
    api.operator.close_run(name)
