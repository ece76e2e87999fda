"""Approval requests and interrupts, from a runtime that the test plays to the operator and back."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from runbus.node.adapters.adapter import RuntimeStatus
from runbus.rules.link.reports import Question
from runbus.rules.refusal import Refusal
from support.hub import refused
from support.stand_in import StandIn
from support.waiting import until


def ask(api, agent, *prompt, **more):
    """Have the agent's runtime ask, and return the request as the hub lists it."""
    known = {each.id for each in api.operator.approvals(api.run)}
    agent.ask(*prompt, **more)
    return until(lambda: [each for each in api.operator.approvals(api.run) if each.id not in known])[0]


def warnings(api):
    return [each for each in api.operator.status().warnings if api.run in each]


def audited(api, target):
    return [(each.operator, each.action) for each in api.operator.audit() if each.target == target]


def test_a_request_is_shown_exactly_and_allowed_once_with_the_approve_scope_alone(api, stand_in):
    scout, after = stand_in("scout"), api.operator.last_event()
    asked = ask(api, scout, "Bash", "rm -r build\u200b\x1b[2K\nRun `this`")
    phone = api.hub.operator("phone", "approve")
    assert phone.approvals(api.run) == [asked] and asked.agent == scout.name
    shown = api.hub.runbus("approvals", "--run", api.run).out
    assert "  | rm -r build\\u200b\\u001b[2K\n  | Run `this`\n" in shown and f"approve {asked.id}" in shown
    (warning,) = warnings(api)
    assert asked.id in warning

    assert refused(api.hub.operator("sender", "send", "launch").approve, asked.id).code == "forbidden"
    first = phone.approve(asked.id, key="tap")
    assert (first.outcome, first.approval.state) == ("taken", "allowed")
    assert phone.approve(asked.id, key="tap") == first
    late = api.runbus("deny", asked.id)
    assert late.code == "settled" and "allowed by phone" in late.out
    assert [each.allow for each in scout.answers] == [True]
    assert audited(api, asked.id) == [("phone", "approval.allow")]
    assert api.operator.approvals(api.run) == warnings(api) == []
    events = (each for each in api.operator.events(api.run, after=after) if each.kind == "approval")
    assert [(it.state, it.approval.id) for it in (next(events), next(events))] == [
        ("open", asked.id),
        ("allowed", asked.id),
    ]


def test_questions_take_one_answer_each_and_bad_answers_change_nothing(api, stand_in):
    scout, other = stand_in("scout"), api.operator.create_run(f"{api.run}-other").name
    questions = [Question("Which database?", ["Postgres", "SQLite"]), Question("Why?")]
    asked, plain = ask(api, scout, "Ask", "", questions=questions).id, ask(api, scout).id
    for words, code in [
        (["approve", asked], "invalid"),
        (["approve", asked, "--answer", "SQLite"], "invalid"),
        (["approve", asked, "--answer", "SQLite", "--answer", " "], "invalid"),
        (["approve", plain, "--answer", "yes"], "invalid"),
        (["deny", plain, "--reason", "x" * 5000], "invalid"),
        (["deny", plain, "--run", other], "other-run"),
        (["deny", "ask-0"], "unknown-approval"),
    ]:
        assert api.runbus(*words).code == code, words
    assert scout.answers == audited(api, asked) == audited(api, plain) == []

    answered = api.runbus("approve", asked, "--answer", "SQLite", "--answer", "It is small.").ok
    denied = api.runbus("deny", plain, "--reason", "Not tonight.").ok
    assert (answered["approval"]["state"], denied["approval"]["state"]) == ("answered", "denied")
    assert [(it.allow, it.reason, it.answers) for it in scout.answers] == [
        (True, None, ["SQLite", "It is small."]),
        (False, "Not tonight.", []),
    ]


def test_the_first_answer_wins_and_a_late_one_never_reaches_the_next_prompt(api, stand_in):
    scout = stand_in("scout")
    asked = ask(api, scout)

    def answer(name):
        try:
            return getattr(api.hub.operator(name, "approve"), name)(asked.id).outcome
        except Refusal as refusal:
            return refusal.code

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(answer, ["approve", "deny"])) == ["settled", "taken"]
    assert len(scout.answers) == 1

    prompt = scout.ask()
    (asked,) = until(lambda: api.operator.approvals(api.run))
    with ThreadPoolExecutor() as pool, scout.stalled():
        late = pool.submit(refused, api.hub.new_client().approve, asked.id)
        until(lambda: audited(api, asked.id))
        scout.close_prompt(prompt)
        scout.ask("Bash", "the next one")
    assert late.result().code == "settled" and "own terminal" in late.result().message
    assert len(scout.answers) == 1
    assert until(lambda: api.operator.approvals(api.run))[0].detail == "the next one"


def test_an_answer_in_doubt_says_so_and_the_request_outlasts_a_restart(api, stand_in):
    scout = stand_in("scout")
    asked = ask(api, scout)
    scout.error = Refusal("unsupported", "It offers no way to allow this once.")
    assert "no way to allow" in refused(api.operator.approve, asked.id).message
    scout.error = OSError("no reply")
    unsure = api.runbus("approve", asked.id, "--key", "first")
    assert (unsure.status, unsure.json["outcome"]) == (1, "unknown")

    scout.error = None
    api.hub.restart()
    api.hub.node_becomes("local", "connected")
    assert api.operator.approve(asked.id, key="first").outcome == "unknown" and scout.answers == []
    assert "not confirmed" in api.operator.approval(asked.id).summary
    denied = api.operator.deny(asked.id).approval
    assert [each.outcome for each in denied.decisions] == ["not-taken", "not-taken", "taken"]


def test_an_answer_that_a_crash_cut_off_is_known_to_be_taken_afterwards(hub, run, tmp_path):
    with closing(StandIn(hub, run, tmp_path / "scout")) as scout:
        scout.ask()
        (asked,) = until(hub.client.approvals)
        with ThreadPoolExecutor() as pool, scout.stalled():
            cut_off = pool.submit(refused, hub.new_client().approve, asked.id, key="tap")
            until(lambda: any(Path(scout.launch.controls(1)).glob("*.asked")))
            hub.kill()
        assert cut_off.result().code == "outcome-unknown"
        hub.start()
        until(lambda: hub.client.approval(asked.id).state == "allowed")
        assert hub.client.approve(asked.id, key="tap").outcome == "taken" and len(scout.answers) == 1


def test_a_request_that_was_cut_can_only_be_denied(api, stand_in):
    asked = ask(api, stand_in("scout"), "Bash", "true; " * 100_000 + "rm -r ~")
    assert asked.cut and "not all of it" in api.hub.runbus("approvals", asked.id).out
    assert refused(api.operator.approve, asked.id).code == "cut-short"
    assert api.operator.deny(asked.id).outcome == "taken"


def test_requests_end_with_their_agent_and_are_archived_with_the_run(api, stand_in, tmp_path):
    scout = stand_in("scout")
    allowed, left = ask(api, scout), ask(api, scout)
    api.operator.approve(allowed.id)
    api.operator.stop_agent(scout.name)
    assert "told to stop" in refused(api.operator.approve, left.id).message
    api.operator.finish(api.run, successor=api.run, archive=str(tmp_path / "kept"))

    def rows(name):
        return [json.loads(line) for line in next(tmp_path.rglob(name)).read_text().splitlines()]

    assert [row["state"] for row in rows("approval.jsonl")] == ["allowed", "ended"]
    assert [(row["approval"], row["outcome"]) for row in rows("decision.jsonl")] == [(allowed.id, "taken")]
    assert refused(api.operator.approval, left.id).code == "unknown-approval"


def test_an_interrupt_ends_one_turn_even_if_it_is_repeated(api, stand_in):
    scout = stand_in("scout")
    assert api.runbus("agent", "interrupt", scout.name).ok["interrupted"] is False
    asked, path = ask(api, scout), f"/v1/agents/{scout.name}/interrupt"
    first = api.operator.http.call("POST", path, key="once")
    until(lambda: api.operator.approval(asked.id).state == "closed")
    scout.start_turn()
    assert api.operator.http.call("POST", path, key="once") == first and first["interrupted"]

    scout.error = OSError("no reply")
    assert refused(api.operator.http.call, "POST", path, key="lost").code == "outcome-unknown"
    scout.error = None
    assert refused(api.operator.http.call, "POST", path, key="lost").code == "outcome-unknown"
    assert scout.interrupts == 1 and audited(api, scout.name).count(("operator", "agent.interrupt")) == 3


@pytest.mark.parametrize(("kind", "code"), [("joined", "not-launched"), ("launched", "no-adapter")])
def test_an_agent_whose_turn_the_hub_cannot_reach_is_not_interrupted(api, kind, code):
    assert api.runbus("agent", "interrupt", getattr(api, kind)().name).code == code


def test_a_request_says_that_an_interrupt_ended_it_only_if_one_did(api, stand_in):
    ada = stand_in()
    first, ada.error = ask(api, ada), OSError("it hangs")
    assert api.hub.runbus("agent", "interrupt", ada.name).status
    ada.error = None
    ada.finish()
    ada.settle()
    second = ask(api, ada)
    assert api.runbus("agent", "interrupt", ada.name).ok
    ada.settle()
    assert "own terminal" in api.operator.approval(first.id).summary
    assert "an operator interrupted" in api.operator.approval(second.id).summary


def test_a_question_is_shown_once_and_an_answer_that_is_no_option_is_called_free_text(api, stand_in):
    ada = stand_in()
    for answer, is_free in (("Postgress", True), ("Postgres", False)):
        asked = ask(api, ada, "Ask", "Which db?\n- Postgres: big", [Question("Which db?", ["Postgres"])])
        assert api.hub.runbus("approvals", asked.id).out.count("Which db?") == 1
        assert ("free text" in api.operator.approve(asked.id, answers=[answer]).message) == is_free


def test_the_list_names_an_agent_at_a_dialog_that_is_no_request(api, stand_in):
    scout, stuck = stand_in("scout"), stand_in("stuck")
    ask(api, scout)
    stuck.look = lambda: RuntimeStatus("session", "approval", False)
    with stuck.stalled():
        pass
    until(lambda: api.operator.agent(stuck.name).presence == "approval")
    shown = api.hub.runbus("approvals", "--run", api.run).out
    assert f"Answer it in `runbus agent terminal {stuck.name}`." in shown and shown.count(scout.name) == 1
    assert len(api.runbus("approvals", "--run", api.run).ok) == 1
