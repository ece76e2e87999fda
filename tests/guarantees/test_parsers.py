"""Input that is nearly right is taken or refused. It never ends in any other error."""

import json
import subprocess
import tempfile
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from guarantees.documents import damaged, fuzzing, spliced
from hypothesis import given
from hypothesis import strategies as st

from runbus.agent.tools import TOOLS
from runbus.rules.limits import Limits
from runbus.rules.refusal import Refusal
from runbus.store.db import statedir
from runbus.store.db.sql import Transaction
from runbus.store.retention import export, importing
from runbus.transport.federation import signatures
from support.hub import BIN, drifted_counters, note

pytestmark = pytest.mark.timeout(600)

BODIES = {
    "finding": {"claim": "c", "provenance": "computed", "refs": ["r"], "confidence": 0.5},
    "rank": {"re": "ada-1", "score": 1, "basis": "b"},
    "answer": {"re": "ada-1", "text": "t", "extra": {"a": [1.5]}},
}


def envelope(seq, kind):
    facts = {"v": 1, "run": "r", "agent": "ada", "seq": seq, "ts": "2030-01-01T00:00:00+01:00"}
    return {**facts, "type": kind, "body": BODIES[kind]}


def test_an_import_is_refused_by_line_or_stored_so_that_its_export_imports_alike(tmp_path):
    def check(path, rows):
        return importing.check(path, rows, Limits(), True, None)

    @fuzzing(400)
    @given(st.sampled_from(list(BODIES)).flatmap(lambda kind: damaged(envelope(2, kind))))
    def attempt(line):
        source.write_bytes(json.dumps(envelope(1, "finding")).encode() + b"\n" + line)
        with tempfile.TemporaryFile() as rows, tempfile.TemporaryDirectory() as output:
            try:
                checked = check(source, rows)
            except Refusal as refusal:
                assert b"line 2" in refusal.message.encode()
                return
            tx.connection.execute("BEGIN")
            try:
                export.fill(tx, importing.store(tx, checked, None).id, Path(output))
                assert drifted_counters(tx.connection) == []
            finally:
                tx.connection.rollback()
            assert check(Path(output, "messages.jsonl"), rows).digest == checked.digest
            stored.append(line)

    source, stored = tmp_path / "in.jsonl", []
    source.touch(0o600)
    statedir.migrate(tmp_path / "db")
    with closing(Transaction(tmp_path / "db", Limits())) as tx:
        attempt()
    assert stored


@pytest.mark.parametrize("scheme", ["rfc9421", "draft-cavage"])
def test_damaged_signature_headers_are_refused_and_never_pass_another_body(scheme):
    key, key_id = rsa.generate_private_key(65537, 2048), "https://peer.example/actor#key"
    signed = signatures.Post("https://hub.example", "/inbox", {}, b"{}")
    signatures.sign(signed, scheme, key_id, key)
    good = {name.lower(): value for name, value in signed.headers.items()}

    def verify(headers, body):
        post = signatures.Post(signed.origin, signed.target, dict(headers), body)
        signatures.claimed_key(post)
        signatures.verify(post, key.public_key())

    @fuzzing(1000)
    @given(st.data(), st.sampled_from(sorted(good.keys() - {"host"})), st.integers(0, 20))
    def attempt(data, name, drop):
        headers = good | {name: data.draw(spliced(good[name].encode())).decode("latin-1")}
        if drop == 20:
            del headers[name]
        with suppress(Refusal):
            verify(headers, signed.body)
        with pytest.raises(Refusal) as refused:
            verify(headers, b"[]")
        assert refused.value.code == "bad-signature"

    verify(good, signed.body)
    attempt()


ARGUMENTS = {
    "join": {"purpose": "p"},
    "agents": {"words": "w"},
    "read": {"id": "operator-1", "thread": True},
    "send": {"to": ["operator"], "type": "finding", "body": BODIES["finding"], "subject": "s", "key": "k"},
    "search": {"words": "w"},
    "receipts": {"id": "operator-1", "unresolved": True},
}
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
CALLS = [
    ("initialize", {"protocolVersion": "2025-06-18"}),
    ("tools/list", {"_meta": META}),
    ("notifications/cancelled", {"requestId": 1}),
    # A damaged `wait` may rightly take its time.
    *(
        ("tools/call", {"name": name, "arguments": ARGUMENTS.get(name, {})})
        for name in TOOLS
        if name != "wait"
    ),
]
LINES = st.sampled_from(CALLS).flatmap(
    lambda call: damaged({"jsonrpc": "2.0", "id": 1, "method": call[0], "params": call[1]})
)


def expects_a_result(line):
    """Whether it is a request that must be answered under its id."""
    with suppress(ValueError, RecursionError):
        fields = json.loads(line)
        return isinstance(fields, dict) and fields.get("id") == 1 and fields.get("method") is not None
    return False


def test_the_mcp_server_answers_damaged_lines_and_carries_on(shared, room, tmp_path):
    agent, pings = shared.puppet(room), count()
    shared.reaches(room, shared.client.send(note("t", agent.name), room), "node-stored")

    @fuzzing(400)
    @given(LINES)
    def attempt(line):
        ping = {"jsonrpc": "2.0", "id": f"ping-{next(pings)}", "method": "ping"}
        server.stdin.write(line + b"\n" + json.dumps(ping).encode() + b"\n")
        server.stdin.flush()
        replies, least = [], 1 + expects_a_result(line)
        while len(replies) < least or ping["id"] not in (each["id"] for each in replies):
            answer = json.loads(server.stdout.readline())
            replies += answer if isinstance(answer, list) else [answer]
        for reply in replies:
            assert reply["jsonrpc"] == "2.0" and ("result" in reply) != ("error" in reply)
            assert reply.get("error", {}).get("code") != -32603, (tmp_path / "errors").read_text()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        open(tmp_path / "errors", "w") as errors,
        subprocess.Popen([BIN / "runbus-agent", "mcp"], env=agent.env, stderr=errors, **pipes) as server,
    ):
        attempt()
        server.communicate(timeout=60)
    assert server.returncode == 0 and "Traceback" not in (tmp_path / "errors").read_text()
