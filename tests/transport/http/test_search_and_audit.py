"""Search by word and sender, and the audit log in words, on each surface."""

from runbus.rules.joining import NewInvite
from runbus.rules.requests import NewToken
from support.hub import note


def test_a_search_takes_senders_and_marks_its_hits(api, new_agent):
    scout, other = new_agent("scout"), api.joined("other")
    theirs = other("send", "--to", "scout", "Two tests failed.").ok["id"]
    own = scout("send", "--to", "other", "It fails here too.").ok["id"]
    api.operator.send(note("Do not fail.", "scout"), api.run)

    assert [(it["id"], it["hits"]) for it in scout("search", "fail", "--from", "other").ok] == [
        (theirs, ["failed"])
    ]
    text, failed = scout.mcp("search", words="fail", **{"from": "other"})
    assert not failed and "Two tests «failed»." in text and "fails" not in text
    assert scout("search", "fail", "--from", "nobody").code == "unknown-agent"

    both = api.runbus("search", "fail", "--from", "scout", "--from", "other", "--run", api.run).ok
    assert [each["id"] for each in both] == [own, theirs]
    assert [it.marked for it in api.operator.search("fail", sender=scout.name)] == ["It «fails» here too."]

    def found(query):
        path = f"/v1/search?q=fail&run={api.run}&{query}"
        return [each["id"] for each in api.hub.http("GET", path, token=api.hub.token("ada"))[1]]

    assert found(f"recipient={other.name}&type=note") == [own] and found("type=finding") == []


def test_the_audit_log_names_who_did_what_to_whom(api):
    operator, name = api.operator, f"{api.run}-ada"
    token = operator.create_token(NewToken(name, ["send"]))
    operator.revoke_token(token.id)
    assert [each["text"] for each in api.runbus("audit", "--about", name).ok] == [
        f"operator made the token {token.id} for {name}: send",
        f"operator revoked the token {token.id} of {name}",
    ]
    scout = api.joined("scout")
    (used,) = operator.audit(about=scout.name, action="invite.use")
    assert used.text == f"scout in {api.run} ({scout.name}) used the invite {used.target} to join {api.run}"
    assert operator.audit(about=scout.name, action="invite.us") == []


def test_an_invite_warns_of_a_loopback_address_and_ends_with_its_run(api):
    made = api.operator.invite(NewInvite(api.run))
    assert "ssh -L" in made.warning and "Only this machine" in api.operator.federation().warning
    assert made.id in [each.id for each in api.operator.invites()]
    api.operator.close_run(api.run)
    assert made.id not in [each.id for each in api.operator.invites()]
    assert [each.text for each in api.operator.audit(about=api.run, action="run")] == [
        f"operator {did} the run {api.run}" for did in ("created", "closed")
    ]


def test_a_runs_repository_and_commands_are_audited_in_words(api, clone):
    clone.write({".env": ""})
    api.use_repository(clone, check="make test", copy=[clone.path / ".env"])
    change = {"check": "", "check_seconds": 300, "setup": "make é"}
    api.operator.http.call("PUT", f"/v1/runs/{api.run}/commands", change)
    texts = {each.action: each.text for each in api.operator.audit(about=api.run)}
    assert [texts["run.repository"], texts["run.set"]] == [
        f"operator gave the run {api.run} a repository: base {clone.head}, check `make test`, "
        "no set-up command, copied files .env",
        f"operator set the check and setup of the run {api.run}: no check, time limit 5m, "
        "set-up command `make é`",
    ]
