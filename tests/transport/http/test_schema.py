"""Generated requests meet no fault, and every answer is as the schema says."""

import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from jsonschema_rs import is_valid
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from runbus.client import landings, tasks
from runbus.client.operator import Client
from runbus.rules.body import TYPES, check_body
from runbus.rules.operations.tasks import TASK_ADD
from runbus.rules.refusal import Refusal
from runbus.rules.wakes import Binding, Submitted
from runbus.rules.work.code import NewCommits
from runbus.rules.work.landings import NewLanding
from support.hub import drifted_counters, note
from support.party import Party

# These dial, launch, shut down or never end.
LEFT_OUT = {"add_node", "log_in", "answer_prompt", "launch", "resume_agent", "shutdown", "stream_events"}
LEFT_OUT |= {"try_engine"}
# With a generated peer the hub would dial a generated host, so it gets none.
LEFT_OUT |= {"add_peer", "remove_peer", "check_peer", "post_to_inbox"}
# These find no launched agent, node or token of the generated name, or a run that is still busy.
ONLY_REFUSED = {
    *("get_approval", "answer_approval", "interrupt_agent"),  # no runtime is at work here
    *("begin_session", "get_session", "end_session"),
    *("cancel_landing", "judge_landing"),  # the landing has ended, and had no check
    "replace_copied",  # the run copies no file
    *("offer_commit", "pack_history", "shared_history"),  # the joined agent has no clone
    *("plan_team", "team_up", "park_agent"),  # no generated program is found, so none is launched
    "dismiss_concern",
    "finish_run",
    "get_logs",
    "continue_agent",
    "restart_agent",
    "stop_agent",
    "regrant_agent",
    "remove_node",
    "revoke_token",
    "close_run",
    "webfinger",
}
# These get a run with a repository, and a landing of the operator's.
ON_CODE = {"list_branches", "pack_commits", "get_diff", "push_commits", "replace_copied", "change_commands"}
ON_CODE |= {"land", "list_landings", "get_landing", "mark_landing_seen", "cancel_landing", "judge_landing"}
ON_CODE |= {"get_changes", "get_comparison"}
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def document(shared):
    return shared.http("GET", "/schema/openapi.json")[1]


def test_the_document_is_valid_openapi(document):
    schemathesis.openapi.from_dict(document).validate()


def test_a_client_generator_can_name_each_model_by_its_title(document):
    schemas = document["components"]["schemas"]
    assert [name for name, schema in schemas.items() if schema.get("title", name) != name] == []


@pytest.mark.parametrize("kind", TYPES)
def test_a_bodys_schema_and_the_hub_agree_on_each_value(document, kind):
    schema = document["components"]["schemas"][f"{kind.title()}Body"]
    values = ["t", "", 0, 1, 1.5, True, None, ["r"] * 32, ["r"] * 33, [""]]
    values += ["computed", "fetched", "recalled", "testimony", "draft", "ready", "blocked"]
    fields = schema["properties"]
    good = {
        name: next(each for each in values if is_valid(fields[name], each)) for name in schema["required"]
    }
    for body in ({}, *(good | {name: value} for name in (*fields, "unknown") for value in values)):
        try:
            check_body(kind, body)
        except Refusal:
            assert not is_valid(schema, body), body
        else:
            assert is_valid(schema, body), body


def populate(hub, name, clone):
    """A token for each kind of caller, and the parameters and bodies that lead past a refusal."""
    party = Party(hub, wake=True, **({"repo": clone.path} if name in ON_CODE else {}))
    admin = hub.token("ada", "admin")
    member, other = party.wakeable("a"), party.wakeable("b")
    claimed, sent = (other.send(note("some words", "a", "ada", subject="s")) for _ in range(2))
    member.submitted(claimed.deliveries[0].id, Submitted("s1", "uncertain"))
    other.bind(Binding("s2"))
    invite = party.invite()
    parameters = {
        "run": party.run,
        "agent": other.name,
        "name": other.name,
        "message": sent.id,
        "delivery": sent.deliveries[0].id,
        "uid": member.activity(sent.id)["id"].rpartition("/")[2],
        "invite": invite.id,
    }
    hub.client.switch_federation(True, allow_http=True)
    bodies = {
        "set_public_url": {"url": hub.url},
        "send": vars(note("t", "b")),
        "send_batch": {"messages": [{"key": "k", "draft": vars(note("t", "b"))}]},
        "preview": vars(note("t", "b", mode="direct")),
        "join": {"invite": invite.invite},
        "leave": {"cancel_unread": True},
        "create_run": {"name": f"{party.run}-2"},
        "create_token": {"name": "ada"},
        "finish_run": {"confirm": True},
        "move_agent": {"run": party.run},
        "report_submission": {"session": "s1", "state": "uncertain"},
    }
    if name in ("upload", "download", "preview_file"):
        (file := clone.path.with_name("empty")).touch()
        files = other.attach(str(file))
        parameters |= {"sha256": files[0].sha256, "number": 0}
        parameters["message"] = other.send(note("t", "a", attachments=files)).id
    if name.endswith(("_task", "_task_links")):
        parameters["task"] = task = hub.client.call(TASK_ADD, run=party.run, title="t").id
        bodies |= {"claim_task": {"task": task}, "assign_task": {"agent": "a"}, "fail_task": {"text": "t"}}
        if name in ("done_task", "fail_task", "release_task"):
            tasks.claim(member, task)
    if name in ON_CODE:
        head = clone.head
        bodies |= {"pack_commits": {"wants": [head]}}
        bodies |= {"push_commits": {"commit": head}, "land": {"commit": head}}
        operator = Client(hub.url, admin)
        operator.channel.call("POST", f"/v1/runs/{party.run}/push", NewCommits(head))
        parameters["landing"] = landings.ask(operator, party.run, NewLanding(head)).id
    return [member.token, admin], parameters, bodies


def explore(hub, name, operation, clone):
    """Returns whether any call succeeded, or else the route is the owner's, whom no token stands for."""
    tokens, parameters, bodies = populate(hub, name, clone)  # afresh: a call may have ended anything
    statuses = []

    def send(case):
        for token in tokens:
            response = case.call(headers={"Authorization": f"Bearer {token}"})
            case.validate_response(response, checks=CHECKS)
            statuses.append(response.status_code)

    @seed(1)
    @settings(
        max_examples=15,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE))
    def call(case):
        if re.search(r"'(sbatch|container)': ['\"]", repr(case.body)):
            return  # a team with these would have the machine's own Slurm or Podman asked
        if "wait" in case.query:
            case.query["wait"] = 0
        send(case)
        case.path_parameters = {key: parameters.get(key, old) for key, old in case.path_parameters.items()}
        if "size" in case.query:
            case.query["size"] = 0
        if name in bodies:
            send(case)
            case.body = (case.body if isinstance(case.body, dict) else {}) | bodies[name]
        send(case)

    call()
    return min(statuses) < 300 or [403, 403] in [statuses[at : at + 2] for at in range(0, len(statuses), 2)]


@pytest.mark.timeout(400)
def test_generated_requests_meet_no_fault_and_no_answer_departs_from_the_schema(hub, clone):
    hub.restart("[limits]\nruns = 1000")  # each operation gets a run of its own
    schema = schemathesis.openapi.from_url(f"{hub.url}/schema/openapi.json")
    operations = {each.ok().definition.raw["operationId"]: each.ok() for each in schema.get_all_operations()}
    assert operations.keys() > LEFT_OUT
    succeeded = {
        name: explore(hub, name, each, clone) for name, each in operations.items() if name not in LEFT_OUT
    }
    assert {name for name in succeeded if not succeeded[name]} - ONLY_REFUSED == set()
    with hub.database() as db:
        assert drifted_counters(db) == []
