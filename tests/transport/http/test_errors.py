"""Bad requests, and the schema that tells how to make good ones."""

import json
import re

import pytest

from support.hub import note

NOTE = vars(note("t", "operator"))
SEND, LAUNCH = "POST /v1/runs/RUN/messages", "POST /v1/runs/RUN/agents"
BAD = [
    ("GET /nothing", None, 404, "no such route"),
    ("GET /schema/nothing", None, 404, "no such route"),
    ("PUT /v1/runs", None, 405, "method"),
    ("GET /v1/runs/RUNx", None, 404, "Did you mean"),
    ("GET /v1/runs/%00%ff", None, 404, "no run"),
    ("GET /v1/runs/RUN/messages?limit=0", None, 400, "limit"),
    (f"GET /v1/runs/RUN/messages?after={2**64}", None, 400, "after"),
    ("GET /v1/inbox?wait=nan", None, 400, "wait"),
    ("GET /v1/inbox?sender=nobody", None, 404, "nobody"),
    ("GET /v1/inbox?sender=", None, 404, "no agent ''"),
    ("GET /v1/runs/RUN/wait?sender=", None, 404, "no agent ''"),
    ("GET /v1/runs/RUN/wait?exited=", None, 404, "no agent ''"),
    ("GET /v1/runs/RUN/wait?after=", None, 404, "no message ''"),
    ("GET /v1/runs/RUN/wait?exited=x&after=", None, 404, "no message ''"),
    ("GET /v1/runs/RUN/wait?type=shout", None, 400, "type"),
    (f"GET /v1/messages/a-{2**64}", None, 404, "no message"),
    (f"POST /v1/deliveries/{2**64}/cancel", None, 400, "delivery"),
    ("POST /v1/deliveries/0/cancel", None, 404, "no delivery"),
    ("DELETE /v1/tokens/nobody", None, 404, "nobody"),
    (SEND, b"", 400, "type is missing"),
    (SEND, b"{", 400, "not JSON"),
    (SEND, b"null", 400, "must be an object"),
    (SEND, b" " * 140_000, 413, "131,072"),
    (SEND, NOTE | {"body": {"text": "x" * 8192}}, 413, "8,192"),
    (SEND, NOTE | {"body": {"text": "\ud800"}}, 400, "body.text"),
    (SEND, NOTE | {"body": {"\ud800": "t"}}, 400, "no field"),
    (SEND, NOTE | {"too": []}, 400, "too"),
    (SEND, NOTE | {"to": "operator"}, 400, "must be a list"),
    (SEND, NOTE | {"to": ["oprator"]}, 422, "Did you mean operator"),
    (LAUNCH, {"node": "local"}, 400, "has no command"),
    (LAUNCH, {"node": "local", "command": ["true"], "env": {"\ud800": "v"}}, 400, "env"),
    (LAUNCH, {"node": "local", "command": ["true"], "grant_seconds": 10**30}, 400, "grant"),
    ("POST /v1/runs", {"name": "two words"}, 400, "run's name"),
    ("POST /v1/runs", {"name": "run-0123456789ab"}, 400, "run's id"),
    ("POST /v1/tokens", {"name": "ada", "scopes": ["root"]}, 400, "observe"),
]


@pytest.mark.parametrize("line, body, status, words", BAD, ids=[f"{each[0]}: {each[3]}" for each in BAD])
def test_a_bad_request_gets_the_one_error_shape_with_its_cause(shared, room, line, body, status, words):
    body = json.dumps(body) if isinstance(body, dict) else body
    found, document = shared.http(
        *line.replace("RUN", room).split(), body, token=shared.token("ada", "admin")
    )
    assert (found, list(document)) == (status, ["error"])
    assert set(document["error"]) - {"field", "plain"} == {"code", "message"}
    assert "--" not in document["error"].get("plain", "")
    assert words in document["error"]["message"]


def test_a_bare_send_is_repeatable_and_its_sender_is_the_tokens(shared, room):
    token, path = shared.token(room, "send"), f"/v1/runs/{room}/messages"

    def send(text):
        body = {"to": ["operator"], "type": "note", "body": {"text": text}, "agent": "operator"}
        return shared.http("POST", path, json.dumps(body), {"Idempotency-Key": "k"}, token=token)

    status, sent = send("t")
    assert (status, sent["id"], sent["deliveries"][0]["state"]) == (201, f"{room}-1", "host-stored")
    assert send("t") == (status, sent)
    assert send("u")[1]["error"]["code"] == "key-reused"
    assert shared.http("GET", f"/v1/runs/{room}", token=token)[1]["deliveries"] == {"host-stored": 1}


def test_the_schema_names_and_types_every_operation(shared):
    _, schema = shared.http("GET", "/schema/openapi.json")
    references = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(schema)))
    assert {"Draft", "Sent", "Error"} <= references <= set(schema["components"]["schemas"])
    names = []
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            names.append(operation["operationId"])
            parameters = {each["name"] for each in operation.get("parameters", []) if each["in"] == "path"}
            assert parameters == set(re.findall(r"{(\w+)}", path))
            assert operation["description"] and "409" in operation["responses"], path
            for status, response in operation["responses"].items():
                assert status == "204" or any(each["schema"] for each in response["content"].values()), path
    assert len(names) == len(set(names))
