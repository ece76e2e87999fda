"""Oversized and deeply nested requests, on the route that needs no token and on one that does."""

import json

import pytest

from runbus.rules.draft import MAX_REQUEST_BYTES
from runbus.rules.text.search import MAX_QUERY
from support.hub import note, refused
from support.party import Party

ROUTES = pytest.mark.parametrize("path", ["/v1/join", "/v1/runs/-/messages"])


@pytest.fixture
def member(shared):
    return Party(shared).join()


@ROUTES
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("[" * 100_000, "deeper than 16"),
        ('{"a":' * 20_000 + "1" + "}" * 20_000, "deeper than 16"),
        ('{"body":' + "[" * 16 + "]" * 16 + "}", "deeper than 16"),
        ('{"to":' + "9" * 100_000 + "}", "not JSON"),
        (json.dumps({"x" * 100_000: 1}), "is unknown"),
    ],
    ids=["open lists", "objects", "one too deep", "a long number", "a long name"],
)
def test_a_monstrous_document_gets_a_short_refusal(shared, member, path, body, words):
    status, document = shared.http("POST", path, body, token=member.token)
    assert status == 400 and words in document["error"]["message"] and len(json.dumps(document)) < 500


@ROUTES
@pytest.mark.parametrize(
    ("headers", "start"),
    [
        ({"Content-Length": str(10**10)}, b"{"),
        ({"Transfer-Encoding": "chunked"}, b"ffffff\r\n" + b" " * (MAX_REQUEST_BYTES + 1)),
    ],
    ids=["declared", "chunked"],
)
def test_an_oversized_body_is_refused_before_it_ends(shared, member, path, headers, start):
    status, document = shared.http("POST", path, start, headers, token=member.token)
    assert status == 413 and "--attach FILE" in document["error"]["message"]


def test_an_oversized_header_is_not_gathered(shared):
    with pytest.raises(OSError):  # the connection is closed while the client still writes
        shared.http("GET", "/health", headers={"X-Padding": "x" * 32_000_000})


def test_each_field_has_a_limit_that_its_refusal_names(member):
    assert "64" in refused(member.send, note("t", *["operator"] * 65)).message
    assert "200" in refused(member.send, note("t", "operator", subject="s" * 201)).message
    assert str(MAX_QUERY) in refused(member.search, "q" * (MAX_QUERY + 1)).message
    assert len(refused(member.send, note("t", "x" * 100_000)).message) < 1000
