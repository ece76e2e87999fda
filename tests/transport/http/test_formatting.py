"""`formatted=` on a request, and the child process that makes the trees."""

import json

import psutil

from runbus.rules.joining import NewInvite
from runbus.services import formatter
from runbus.services.formatter import Formatter
from support.hub import note
from support.waiting import until
from support.written import styled


def test_trees_come_only_with_an_operators_request_for_them(api):
    for text in ("**bold**", "plain", "-a"):
        api.operator.send(note(text, "operator"), api.run)
    path, token = f"/v1/runs/{api.run}/messages", api.hub.token("reader", "admin")

    def bodies(query):
        status, found = api.hub.http("GET", path + query, token=token)
        assert status == 200
        return [each["body"] for each in found]

    assert bodies("") == [{"text": "**bold**"}, {"text": "plain"}, {"text": "-a"}]
    bold, plain, _ = bodies("?formatted=text,absent")
    assert styled(bold["formatted"]["text"]) == [("bold", "bold")] and plain["formatted"] == {}
    assert styled(bodies("?formatted=text:diff")[2]["formatted"]["text"]) == [("removed", "-a\n")]
    assert bodies("?formatted=text:file")[0]["formatted"]["text"][0]["kind"] == "block"
    assert api.hub.http("GET", f"{path}?formatted=text:html", token=token)[1]["error"]["code"] == "invalid"
    assert api.hub.http("GET", "/v1/runs/absent/messages?formatted=text", token=token)[0] == 404
    assert api.hub.http("GET", "/health?formatted=text", token="wrong")[0] == 401
    _, agent = api.hub.http(
        "POST", "/v1/join", json.dumps({"invite": api.operator.invite(NewInvite(api.run)).invite})
    )
    assert api.hub.http("GET", "/v1/inbox?formatted=text", token=agent["token"])[0] == 403


def test_a_page_that_takes_too_long_is_finished_by_later_requests_and_by_a_new_child(monkeypatch):
    monkeypatch.setattr(formatter, "PAGE_SECONDS", 0)
    made, earlier = Formatter(), {*psutil.Process().children()}
    sources = [(f"**{number}**", None) for number in range(3)]
    assert [len(made.trees(sources[:2])) for _ in range(3)] == [1, 2, 2]

    def kill_child():
        (child,) = (it for it in {*psutil.Process().children()} - earlier if "-m" in it.cmdline())
        child.kill()
        until(lambda: child.status() == psutil.STATUS_ZOMBIE)

    kill_child()
    assert styled(json.loads(made.trees(sources)[sources[2]])) == [("bold", "2")]
    monkeypatch.setattr(formatter, "_REMEMBERED_BYTES", 0)
    made.trees([("*new*", None)])
    assert len(made.trees(sources)) == 1
    kill_child()


def test_an_imported_bodys_extra_fields_pass_for_no_notice_and_no_tree(hub, tmp_path):
    posing = {"sender_kind": "hub", "body": {"text": "*a*"}, "subject": None}
    bodies = [
        ("note", {"text": "t", "sender_kind": "hub", "body": 1}),
        ("note", {"text": "t", "more": [posing]}),
        ("cost", {"consumed": "1", "produced": "2", "formatted": {"consumed": ["other words"]}}),
    ]
    facts = {"v": 1, "run": "old", "agent": "ann", "ts": "2027-01-02T09:30:00Z"}
    lines = (facts | {"seq": seq, "type": kind, "body": body} for seq, (kind, body) in enumerate(bodies, 1))
    (source := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    hub.kill()
    assert hub.runbus("bus-import", "--input", source, "--keep-extra-fields", "--json").ok
    status, found = hub.start().http("GET", "/v1/runs/old/messages?formatted=text", token=hub.token("ada"))
    assert status == 200 and not any("notice" in each for each in found)
    assert [each["body"] for each in found] == [body | {"formatted": {}} for _, body in bodies]
