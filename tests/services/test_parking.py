"""Parking an agent, and letting it go on."""

from runbus.client import teams
from runbus.node.launch import attempts
from runbus.rules.draft import Draft
from runbus.rules.requests import NewLaunch
from runbus.rules.work.code import saved_ref
from runbus.rules.work.team import AgentEntry, Team, TeamUp
from support.hub import note, refused
from support.processes import is_running
from support.repos import Clone, controller_copy
from support.waiting import until


def told(agent):
    return sum("Continue your work" in each for each in agent.heard)


def test_a_parked_agent_is_no_concern_keeps_its_mail_and_goes_on(api, stand_in):
    busy = stand_in("busy", restart="on-failure", env={"KEY": "kept"})
    idle, asker, operator = stand_in("idle", restart="on-failure"), api.joined(), api.operator
    runner = attempts.latest(busy.launch).pid
    operator.send(Draft("question", {"text": "Which?"}, ["busy"]), api.run)
    busy.start_turn()
    busy.settle()

    assert "is parked" in api.hub.runbus("agent", "park", busy.name).out
    for agent in (idle, busy):  # the second is a repeat
        parked = operator.park_agent(agent.name)
        assert (parked.state, parked.parked, parked.parking) == ("exited", True, False)
        assert (parked.exit_code, parked.detail, parked.restarts_at) == (None, None, None)
    assert not is_running(runner)

    (copy,) = asker("send", "--to", "busy", "For later.").ok["deliveries"]
    assert copy["warning"].startswith("is parked")
    assert "is parked" in api.hub.runbus("wait", "--run", api.run, "--from", "busy").err
    assert "parked" in refused(operator.continue_agent, busy.name).message
    assert "exited" not in api.hub.runbus("agent", "list", "--run", api.run).out
    assert not [it for it in operator.digest(api.run).concerns if it.agent in (busy.name, idle.name)]

    for agent in (idle, busy):
        resumed = operator.resume_agent(agent.name)
        assert (resumed.state, resumed.parked) == ("ready", False)
    until(lambda: told(busy))
    assert (told(idle), attempts.latest(busy.launch).number, busy.variables()["KEY"]) == (0, 2, "kept")
    with busy.stalled():  # until the bridge has recorded its submission, the inbox lists that too
        assert len(busy("inbox").ok) == 2
    assert [it.subject for it in operator.log(api.run) if it.agent == "runbus"] == ["Continue"]


def test_a_parked_agent_can_be_stopped_and_then_not_parked(api, stand_in):
    ada = stand_in()
    ada.exit()
    assert api.operator.park_agent(ada.name).parked
    assert f"is parked: runbus agent stop {ada.name}" in refused(api.operator.close_run, api.run).message
    stopped = api.operator.stop_agent(ada.name)
    assert (stopped.state, stopped.parked, stopped.parking) == ("stopped", False, False)
    assert refused(api.operator.park_agent, ada.name).code == "agent-gone"
    assert refused(api.operator.park_agent, api.joined().name).code == "not-launched"


def test_parking_waits_for_its_node_and_outlasts_the_controller(hub, run, far):
    ada = hub.puppet(run, far.name, restart="on-failure")
    far.unplug()
    asked = hub.client.park_agent(ada.name)
    assert (asked.state, asked.parking, asked.parked) == ("ready", True, False)
    assert hub.client.status().agents == {"parking": 1}
    team = Team(run, agents={"new": AgentEntry(["true"], node=far.name)})
    assert refused(teams.plan, hub.client, TeamUp(team)).message.startswith("The team cannot start now.")
    assert hub.client.send(note("t", ada.name), run).deliveries[0].warning.startswith("is being parked")
    hub.kill()
    hub.start()
    assert not hub.client.agent(ada.name).parked and ada.processes()

    far.plug_in()
    until(lambda: hub.client.agent(ada.name).parked)
    assert not ada.processes() and hub.client.status().agents == {"parked": 1}
    hub.restart()
    hub.node_becomes(far.name, "connected")
    assert hub.client.agent(ada.name).parked and not hub.client.agent(ada.name).restarts_at
    assert hub.client.resume_agent(ada.name).state == "ready"
    assert len(until(ada.mail.inbox)) == 1


def test_a_parked_agents_work_is_saved_and_its_checkout_stays(api, clone):
    api.use_repository(clone)
    name = api.operator.launch(api.run, NewLaunch("local", ["sleep", "600"], headless=True)).name
    checkout = Clone(api.hub.becomes(name, "ready").workspace)
    checkout.write({"unsaved": "words"})
    parked = api.operator.park_agent(name)
    assert (parked.parked, parked.detail) == (True, None)
    assert controller_copy(api.hub, api.run).git("show", f"{saved_ref(name)}:unsaved") == "words"
    api.operator.resume_agent(name)
    assert "unsaved" in checkout.git("status", "--short")
