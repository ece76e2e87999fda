"""`--restart on-failure` and `agent restart`."""

import json
import os
import signal
import time
from contextlib import closing
from sqlite3 import connect

from runbus.node.launch import attempts
from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.draft import Draft
from runbus.rules.link.reports import Prompt
from runbus.rules.requests import NewLaunch
from runbus.store.agents import restarts
from runbus.store.db.sql import Session, timestamp
from support.hub import refused
from support.processes import is_running
from support.waiting import until


def told(agent):
    return sum("Continue your work" in each for each in agent.heard)


def attempt(agent):
    return attempts.latest(agent.launch).number


def database(hub):
    return hub.state / "runbus.db"


def plan(hub, name):
    with closing(Session(database(hub))) as db:
        return restarts.plan_for(db, name)


def set_tries(hub, name, seconds_ago):
    with closing(connect(database(hub))) as db, db:
        tries = json.dumps([timestamp(-each) for each in seconds_ago])
        db.execute("UPDATE launch SET tries = ? WHERE name = ?", [tries, name])


def warns(api, words):
    return any(words in each for each in api.runbus("status").ok["warnings"])


def budget(api):
    return api.operator.run(api.run).wakes.budget


def test_an_agent_that_dies_is_resumed_and_goes_on_only_if_it_was_in_a_turn(api, stand_in):
    busy, idle, done = (stand_in(restart="on-failure") for _ in range(3))
    unwatched, wakes = stand_in(), budget(api)
    busy.start_turn()
    busy.settle()
    done.exit(cleanly=True)
    for agent in (unwatched, idle, busy):
        agent.exit()
    until(lambda: told(busy) and attempt(idle) == 2 and api.operator.agent(idle.name).presence == "idle")
    assert (told(busy), told(idle), budget(api)) == (1, 0, wakes - 1)
    assert [api.operator.agent(each.name).state for each in (done, unwatched)] == ["exited"] * 2
    assert [plan(api.hub, each.name) for each in (busy, idle, done, unwatched)] == [None] * 4


def test_a_limit_that_has_passed_is_continued_but_not_billing_or_login(api, stand_in):
    ada, wakes = stand_in(restart="on-failure"), budget(api)
    for failure in ("billing", "login", "other"):
        ada.fail(failure)
        ada.settle()
        assert plan(api.hub, ada.name) is None
    ada.fail("network")
    assert timestamp(10) < until(lambda: api.operator.agent(ada.name).restarts_at) < timestamp(30)
    ada.fail("rate-limit", retry_at=time.time() + 3000)
    until(lambda: (api.operator.agent(ada.name).restarts_at or "") > timestamp(2900))
    assert not told(ada)

    ada.fail("rate-limit", retry_at=time.time())
    until(lambda: told(ada))
    assert budget(api) == wakes - 1
    assert api.runbus("agent", "interrupt", ada.name).ok["interrupted"]
    ada.settle()
    until(lambda: api.operator.agent(ada.name).presence != "busy")
    assert plan(api.hub, ada.name) is None  # an operator's interrupt is not undone


def test_a_turn_waits_for_a_wake(api, stand_in):
    ada = stand_in(restart="on-failure")
    with closing(connect(database(api.hub))) as db, db:
        db.execute("UPDATE run SET budget = 0 WHERE name = ?", [api.run])
    ada.start_turn()
    ada.settle()
    ada.exit()
    until(lambda: warns(api, "cannot be told to go on"))
    assert not told(ada)
    assert api.runbus("run", "wakes", api.run, "--add", 1).ok
    until(lambda: told(ada))
    assert budget(api) == 0


def test_it_backs_off_and_gives_up_after_five_tries_in_an_hour(api, stand_in):
    ada = stand_in(restart="on-failure")
    set_tries(api.hub, ada.name, [3700, 400, 300, 200, 100])
    ada.exit()
    assert timestamp(60) < until(lambda: api.operator.agent(ada.name).restarts_at) < timestamp(81)
    set_tries(api.hub, ada.name, [3500, 400, 300, 200, 100])
    assert warns(api, "has given up") and not api.operator.agent(ada.name).restarts_at

    assert api.runbus("agent", "restart", ada.name).ok
    assert not warns(api, "has given up")
    until(lambda: api.operator.agent(ada.name).presence == "idle")
    ada.exit()
    until(lambda: attempt(ada) == 3)
    with api.hub.database() as db:
        (tries,) = db.execute("SELECT tries FROM launch WHERE name = ?", [ada.name]).fetchone()
    assert len(json.loads(tries)) == 1


def test_a_restart_by_hand_replaces_the_process_and_its_variables(api, stand_in):
    ada, wakes = stand_in(env={"KEY": "old", "KEPT": "yes"}), budget(api)
    runner = attempts.latest(ada.launch).pid
    ada.fail("login")
    ada.settle()
    assert api.runbus("agent", "restart", ada.name, "--env", "KEY=new").ok["state"] == "ready"
    until(lambda: told(ada))
    assert not is_running(runner) and budget(api) == wakes
    assert (ada.variables()["KEY"], ada.variables()["KEPT"]) == ("new", "yes")

    with ada.stalled():  # so that the prompt is among the last reports of the old process
        ada.report(prompt=Prompt("old", "Bash", "make"))
        api.operator.restart_agent(ada.name)
    until(lambda: told(ada) == 2)
    ada.settle()
    assert api.operator.approvals(api.run) == []

    api.operator.stop_agent(ada.name)
    assert refused(api.operator.restart_agent, ada.name).code == "not-running"
    assert refused(api.operator.restart_agent, api.joined().name).code == "not-launched"


def test_a_saved_launch_keeps_its_restart(api):
    flags = "--run", api.run, "--headless", "--restart", "on-failure", "--save-profile", "night"
    assert api.runbus("launch", "--profile", "night").code == "unknown-profile"
    assert api.hub.runbus("launch", "--json", *flags, "--", "sleep", "600").ok["restart"] == "on-failure"
    assert api.runbus("launch", "--profile", "night").ok["restart"] == "on-failure"
    assert api.runbus("launch", "--profile", "night", "--restart", "never").ok["restart"] == "never"


def test_an_agent_that_vanished_with_the_controller_is_resumed(hub, run):
    puppet = hub.puppet(run, restart="on-failure")
    launch = LaunchFolder(Spool(puppet.env["RUNBUS_SPOOL"]))
    hub.kill()
    os.killpg(attempts.latest(launch).pid, signal.SIGKILL)  # as in a reboot, no exit is recorded
    hub.start()
    until(lambda: attempts.latest(launch).number == 2)
    hub.becomes(puppet.name, "ready")

    failing = hub.client.launch(run, NewLaunch("local", ["false"], headless=True, restart="on-failure")).name
    hub.client.stop_agent(failing)
    assert plan(hub, failing) is None


def test_no_operator_is_called_for_while_the_hub_will_try_again(api, stand_in):
    ada = stand_in("ada", restart="on-failure")
    set_tries(api.hub, ada.name, [400, 300, 200, 100])
    ada.finish("Words about something else.")
    ada.settle()
    api.operator.send(Draft("question", {"text": "Which?"}, ["ada"]), api.run)
    ada.exit()

    def notices():
        return [it.body["text"] for it in api.operator.log(api.run) if it.agent == "runbus"]

    (text,) = until(notices)
    assert "The hub tries again in " in text and "operator can" not in text and "something else" not in text
    remedies = [it.remedy for it in api.operator.digest(api.run).concerns if it.agent == ada.name]
    assert len(remedies) == 2 and all(it.startswith("The hub tries again in ") for it in remedies)
    wait = "wait", "--run", api.run, "--from", "ada", "--timeout", "0.1"
    assert api.runbus(*wait).code == "timeout"

    set_tries(api.hub, ada.name, [500, 400, 300, 200, 100])
    gone = api.hub.runbus(*wait).err
    assert "is gone" in gone and "something else" not in gone


def test_a_restart_that_works_does_not_read_as_a_failure(api, stand_in):
    ada = stand_in()
    ada.fail("login")
    ada.settle()
    said = api.hub.runbus("agent", "restart", ada.name).out
    assert said.startswith("Restarted ") and "failed" not in said and "with its conversation" in said
    assert "conversation" not in api.hub.runbus("agent", "restart", api.launched().name).out
