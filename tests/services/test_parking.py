"""Parking an agent, and letting it go on."""

from runbus.node.launch import attempts
from runbus.rules.draft import Draft
from support.hub import refused
from support.processes import is_running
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
    assert len(busy("inbox").ok) == 2
    assert [it.subject for it in operator.log(api.run) if it.agent == "runbus"] == ["Continue"]


def test_a_parked_agent_can_be_stopped_and_then_not_parked(api, stand_in):
    ada = stand_in()
    ada.exit()
    assert api.operator.park_agent(ada.name).parked
    stopped = api.operator.stop_agent(ada.name)
    assert (stopped.state, stopped.parked, stopped.parking) == ("stopped", False, False)
    assert refused(api.operator.park_agent, ada.name).code == "agent-gone"
    assert refused(api.operator.park_agent, api.joined().name).code == "not-launched"
