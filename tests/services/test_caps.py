"""A run's cap stops its work, and raising it lets the work go on."""

from contextlib import closing

import pytest

from runbus.rules.refusal import Refusal
from runbus.rules.work.usage import ChangeCaps
from support.hub import note
from support.stand_in import StandIn
from support.waiting import until


def warnings(client, run):
    return " ".join(f"{it.cause} {it.remedy}" for it in client.digest(run).concerns if it.kind == "usage")


def continued(agent):
    return sum("Continue your work" in text for text in agent.heard)


def test_a_cap_interrupts_turns_and_holds_wakes_until_it_is_raised(api, stand_in):
    client, ada, bob, cy = api.operator, stand_in("ada"), stand_in("bob"), stand_in("cy")
    assert api.runbus("run", "cap", api.run, "--max-tokens", "1000").ok["usage"]["max_tokens"] == 1000
    ada.start_turn()
    ada.use("m", 700, 100)
    until(lambda: "near its cap" in warnings(client, api.run))
    assert ada.interrupts == 0
    ada.use("m", 0, 0, cache_read=200)
    until(lambda: ada.interrupts == 1)
    assert f"`runbus run cap {api.run} --max-tokens 2100000`" in warnings(client, api.run)

    bob.start_turn()  # as a person at its terminal can
    until(lambda: bob.interrupts == 1)
    draft = note("more work", "cy")
    client.confirm(draft, client.preview(draft, api.run))
    still = api.runbus("run", "cap", api.run, "--max-tokens", "999").ok
    assert (still["usage"]["capped"], still["wakes"]["held"], ada.heard, cy.heard) == (True, 1, [], [])

    assert [it.kind for it in client.digest(api.run).concerns if it.run_id] == ["usage"]
    advice = f"`runbus run cap {api.run} --max-tokens 2100000`"
    for command in (["run", "wakes", api.run], ["run", "cap", api.run], ["agent", "continue", cy.name]):
        result = api.hub.runbus(*command)
        assert advice in " ".join((result.out + result.err).split()) and "--add" not in result.out
    shown = api.hub.runbus("send", "--run", api.run, "--to", "cy", "--direct", "More?").err
    assert "reached its cap" in shown and "can start a turn" not in shown

    assert not api.runbus("run", "cap", api.run, "--remove").ok["usage"]["capped"]
    until(lambda: continued(ada) == continued(bob) == 1 and cy.heard)
    assert (continued(cy), warnings(client, api.run)) == (0, "")
    assert client.run(api.run).wakes.budget == still["wakes"]["budget"]


def test_an_agent_that_cannot_go_on_is_named_with_the_command(api, stand_in):
    client, ada = api.operator, stand_in("ada")
    ada.start_turn()
    ada.use("m", 1, 1, cost=2.0)
    client.change_caps(api.run, ChangeCaps(max_cost=1))
    until(lambda: ada.interrupts == 1)
    client.change_wakes(api.run, paused=True)
    client.change_caps(api.run, ChangeCaps(max_cost=10))
    until(lambda: f"`runbus agent continue {ada.name}`" in warnings(client, api.run))
    ada.start_turn()
    until(lambda: not warnings(client, api.run))


def test_an_interrupt_that_fails_is_shown_and_tried_again(api, stand_in):
    ada = stand_in("ada")
    ada.error = OSError("it hangs")
    api.operator.change_caps(api.run, ChangeCaps(max_tokens=1))
    ada.start_turn()
    ada.use("m", 1, 1)
    until(lambda: f"could not interrupt {ada.name}" in (api.hub.folder / "serve.log").read_text())
    assert "Not known to have stopped yet: ada." in warnings(api.operator, api.run)
    ada.error = None
    until(lambda: ada.interrupts == 1)


def test_a_cap_holds_through_controller_crashes(hub, run, tmp_path):
    with closing(StandIn(hub, run, tmp_path / "ada", "ada")) as ada:
        hub.client.change_caps(run, ChangeCaps(max_tokens=10))
        hub.kill()
        ada.start_turn()
        ada.use("m", 10, 0)
        hub.start()
        until(lambda: ada.interrupts == 1)
        hub.kill()
        hub.start()
        assert hub.client.change_caps(run, ChangeCaps(max_tokens=11)).usage.tokens == 10
        until(lambda: continued(ada) == 1)


def test_an_agent_that_was_cut_off_is_interrupted_when_its_link_returns(hub, run, far, tmp_path):
    with closing(StandIn(hub, run, tmp_path / "ada", "ada", node=far.name)) as ada:
        ada.start_turn()
        ada.use("m", 10, 0)
        ada.settle()
        far.unplug()
        hub.client.change_caps(run, ChangeCaps(max_tokens=10))
        assert "Not known to have stopped yet: ada." in warnings(hub.client, run)
        far.plug_in()
        until(lambda: ada.interrupts == 1)


@pytest.mark.parametrize(
    "cap", ["--max-tokens=0", f"--max-tokens={10**30}", "--max-cost=-1", "--max-cost=nan"]
)
def test_a_cap_that_makes_no_sense_is_refused(api, cap):
    assert (
        api.runbus("run", "create", "capped", cap).code
        == api.runbus("run", "cap", api.run, cap).code
        == "invalid"
    )


def test_the_hub_makes_no_run_with_a_bad_cap(api):
    with pytest.raises(Refusal, match="cap on cost cannot be 0"):
        api.operator.create_run("never", max_cost=0)
    assert "never" not in [it.name for it in api.operator.runs()]


def test_a_successor_has_the_same_caps(api):
    api.operator.change_caps(api.run, ChangeCaps(5, 2.5))
    assert api.runbus("run", "finish", api.run, "--confirm", "--successor", api.run).ok
    usage = api.operator.run(api.run).usage
    assert (usage.max_tokens, usage.max_cost) == (5, 2.5)


def test_a_cap_is_named_to_the_asker_and_on_the_request_that_it_ends(api, stand_in):
    client, ada, lead = api.operator, stand_in("ada"), api.joined("lead")
    ada.ask()
    (request,) = until(lambda: client.approvals(api.run))
    assert lead("send", "--to", "ada", "--type", "question", "Which?").ok
    (listed,) = ada("wait", "--timeout", "30").ok
    assert ada("read", listed["id"]).ok
    ada.use("m", 1, 1)
    client.change_caps(api.run, ChangeCaps(max_tokens=1))

    def notices():
        return [
            it.body["text"] for it in client.log(api.run) if it.agent == "runbus" and it.to == [lead.name]
        ]

    (text,) = until(notices)
    assert "cap on usage interrupted it" in text and "told to go on" in text and "do not ask again" in text
    assert "cap on usage interrupted" in client.approval(request.id).summary
    client.change_caps(api.run, ChangeCaps(remove=True))
    until(lambda: continued(ada))
    ada.finish("Done, but I tell nobody.")
    assert "ended its turn without answering" in until(lambda: notices()[1:])[0]
