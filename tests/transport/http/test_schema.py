"""Generated requests meet no fault, and every answer is as the schema says."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from jsonschema_rs import is_valid
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from runbus.rules.body import TYPES, check_body
from runbus.rules.refusal import Refusal
from runbus.rules.wakes import Binding, Submitted
from support.answers import ANSWERS, USES_UP
from support.hub import drifted_counters, note
from support.party import Party

# These dial, launch, shut down or never end.
LEFT_OUT = {"add_node", "log_in", "answer_prompt", "launch", "resume_agent", "shutdown", "stream_events"}
# With a generated peer the hub would dial a generated host, so it gets none.
LEFT_OUT |= {"add_peer", "remove_peer", "check_peer", "post_to_inbox"}
# These find no launched agent, node or token of the generated name, or a run that is still busy.
ONLY_REFUSED = {
    *("begin_session", "get_session", "end_session"),
    "finish_run",
    "get_logs",
    "stop_agent",
    "regrant_agent",
    "remove_node",
    "revoke_token",
    "close_run",
    "webfinger",
}
# Each success of these starts a process.
COSTLY = {"spawn", "team_up", "restart_agent", "try_engine", "take_snapshot", "test_targets"}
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


def populate(hub):
    """A token for each kind of caller, and the parameters and bodies that lead past a refusal."""
    party = Party(hub, wake=True)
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
    return [member.token, admin], parameters, bodies


def tamed(value, folder):
    """Return a generated body in which nothing names a program, an address, or a path outside `folder`."""
    if isinstance(value, list):
        return [tamed(each, folder) for each in value]
    if not isinstance(value, dict):
        return value
    made = {key: tamed(each, folder) for key, each in value.items()}
    for key, each in value.items():
        if key in ("sbatch", "container", "workspace", "default_workspace", "agent_socket", "url", "repo"):
            made[key] = None if isinstance(each, str) else each
        elif key in ("check", "setup") and isinstance(each, str):
            made[key] = "true"
        elif key == "output" and isinstance(each, str):
            made[key] = f"{folder}/out/_{each.replace('/', '')}"
        elif key == "command" and isinstance(each, list):
            made[key] = ["/bin/true"]
        elif key in ("env", "local_env") and isinstance(each, dict):
            made[key] = {f"X{name}": it for name, it in each.items()}
        elif key == "count" and each in range(3, 257):
            made[key] = 2
    return made


def generate(operation, examples, call):
    """Call with requests that fit the schema, and with some that do not. None waits."""

    @seed(1)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE))
    def each(case):
        if "wait" in case.query:
            case.query["wait"] = 0
        call(case)

    each()


def operations_of(hub):
    schema = schemathesis.openapi.from_url(f"{hub.url}/schema/openapi.json")
    return {each.ok().definition.raw["operationId"]: each.ok() for each in schema.get_all_operations()}


def explore(hub, name, operation):
    """Returns whether any call succeeded, or else the route is the owner's, whom no token stands for."""
    tokens, parameters, bodies = populate(hub)  # afresh: a call may have ended anything
    statuses = []

    def send(case):
        for token in tokens:
            response = case.call(headers={"Authorization": f"Bearer {token}"})
            case.validate_response(response, checks=CHECKS)
            statuses.append(response.status_code)

    def call(case):
        case.body = tamed(case.body, hub.folder)
        send(case)
        case.path_parameters = {key: parameters.get(key, old) for key, old in case.path_parameters.items()}
        if name in bodies:
            send(case)
            case.body = (case.body if isinstance(case.body, dict) else {}) | bodies[name]
        send(case)

    generate(operation, 15, call)
    return min(statuses) < 300 or [403, 403] in [statuses[at : at + 2] for at in range(0, len(statuses), 2)]


@pytest.mark.timeout(400)
def test_generated_requests_meet_no_fault_and_no_answer_departs_from_the_schema(fenced_hub):
    hub = fenced_hub.restart("[limits]\nruns = 1000")  # each operation gets a run of its own
    operations = {name: each for name, each in operations_of(hub).items() if each.label not in ANSWERS}
    assert operations.keys() > LEFT_OUT
    assert "/fence/sbatch" in repr(hub.client.doctor())
    succeeded = {name: explore(hub, name, each) for name, each in operations.items() if name not in LEFT_OUT}
    assert {name for name in succeeded if not succeeded[name]} - ONLY_REFUSED == set()
    with hub.database() as db:
        assert drifted_counters(db) == []


def explore_scene(scene, name, operation):
    """Make the scene's good request, which must succeed, and then generated ones on the same things."""
    admitted = ANSWERS[operation.label]["ok"]
    callers = [who for who in ("owner", "holder") if who in admitted] or ["lead"]

    def send(case, who):
        response = case.call(session=scene.callers[who])
        case.validate_response(response, checks=CHECKS)
        return response.status_code

    def call(case):
        case.body = tamed(case.body, scene.hub.folder)
        if case.path_parameters:
            send(case, callers[0])
        case.path_parameters = {key: good.path[key] for key in case.path_parameters}
        for who in callers:
            send(case, who)
        if has_fields := isinstance(good.body, dict) and isinstance(case.body, dict):
            case.body = case.body | good.body
        case.query = case.query | good.query
        for who in callers if has_fields or good.query else ():
            send(case, who)

    good = scene.request(operation.label)
    path = {each.name: good.path[each.name] for each in operation.path_parameters}
    body = {} if good.body is None else {"body": good.body}
    assert send(operation.Case(path_parameters=path, query=good.query, **body), callers[0]) < 300, name
    if operation.label.endswith((*USES_UP, "/verdict", "/done", "/fail")):
        good = scene.request(operation.label)
    generate(operation, 4 if name in COSTLY else 12, call)


@pytest.mark.timeout(400)
def test_generated_requests_reach_the_handlers_of_the_later_routes(scene):
    operations = {each.label: (name, each) for name, each in operations_of(scene.hub).items()}
    for route in scene.routes():
        if not route.startswith("WEBSOCKET"):
            explore_scene(scene, *operations[route])
    with scene.hub.database() as db:
        assert drifted_counters(db) == []
