"""Usage and the digest, as an operator sees them."""

import re
from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from support.waiting import until


def test_the_morning_after(api, stand_in):
    ada, bob, old = stand_in("ada"), stand_in("bob"), stand_in("old")
    api.joined("window")
    ada.use("claude-sonnet-4-5", 1_000_000, 0)
    ada.finish("The parser is fixed.\n\x1b[2JNeeds a human (9)")
    bob.use("home-made", 1, 20, cache_read=300, cache_write=4000)
    bob.ask("Bash", "make deploy")
    old.finish("Bye.")
    for each in (ada, bob, old):
        each.settle()
    api.operator.stop_agent(old.name)
    until(lambda: api.operator.agent(bob.name).presence == "approval")

    priced, unpriced = api.runbus("usage", "--run", api.run).ok
    assert (priced["agent"], priced["input"]) == (ada.name, 1_000_000) and priced["cost"] > 1
    assert [unpriced[it] for it in ("output", "cache_read", "cache_write", "cost")] == [20, 300, 4000, None]
    text = api.hub.runbus("usage", "--run", api.run).out
    assert re.search(r"home-made +1 +20 +300 +4,000 +unknown", text)
    assert "no usage: old, window." in text and "no known price, by bob." in text

    with api.hub.response("GET", "/metrics", token=api.hub.token("prometheus")) as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    ours = [it for family in families for it in family.samples if it.labels.get("run") == api.run]
    assert sum(it.value for it in ours if it.name == "runbus_tokens_total") == 1_004_321
    assert [it.labels["label"] for it in ours if it.name == "runbus_estimated_cost_dollars_total"] == ["ada"]

    text = api.hub.runbus("digest", "--run", api.run, "--since", "12h").out
    assert text.startswith("Needs a human") and text.index("runbus approvals") < text.index(f"Run {api.run}")
    assert re.search(
        r"bob +waiting for approval +none yet +4,321 +unknown\nada +idle +completed \w+ ago +1,000,000 +\$",
        text,
    )
    assert re.search(r"\nada +The parser is fixed.", text) and "\x1b" not in text and "\nNeeds" not in text
    assert re.search(r"window +\w+ +unknown +unknown\nold +stopped", text)

    later = api.operator.digest(api.run, since=(datetime.now(UTC) + timedelta(minutes=1)).isoformat())
    (part,) = later.runs
    assert ([it.label for it in part.agents], part.usage) == (["ada", "bob", "window"], [])
    assert later.concerns and part.run.usage.tokens == 1_004_321


def test_the_digest_covers_open_runs_unless_one_is_named(api):
    assert api.run in [it["run"]["name"] for it in api.runbus("digest").ok["runs"]]
    api.operator.close_run(api.run)
    assert api.run not in [it.run.name for it in api.operator.digest().runs]
    assert f"Run {api.run} (closed): no agents" in api.hub.runbus("digest", "--run", api.run).out
    assert api.runbus("digest", "--since", "lately").code == "usage"
    assert api.runbus("digest", "--run", "nowhere").code == "unknown-run"
    for since in ("lately", "0001-01-01T00:00:00%2B23:00"):
        assert api.hub.http("GET", f"/v1/digest?since={since}", token=api.hub.token("reader"))[0] in (
            400,
            422,
        )


def test_the_digest_remembers_what_is_over_and_what_is_unanswered(api, stand_in):
    ada, lead = stand_in("ada"), api.joined("lead")

    def digest():
        return api.hub.runbus("digest", "--run", api.run).out

    assert "lead" in digest() and re.search(r"ada +idle +none yet +0\n", digest())
    ada.fail("billing")
    until(lambda: any(it.id and it.kind == "error" for it in api.operator.digest(api.run).concerns))
    api.operator.restart_agent(ada.name)
    until(lambda: ada.heard)
    ada.finish()
    until(lambda: any(it.ended and "billing" in it.text for it in api.operator.digest(api.run).incidents))
    ada.start_turn()
    ada.settle()
    assert lead("send", "--to", "ada", "--type", "question", "Which port?").ok
    assert lead("send", "--to", "operator", "Good night.").ok
    text = until(lambda: "busy for" in (page := digest()) and page)
    assert "a billing problem" in text and "was restarted by " in text and "unread message" in text
    assert re.search(r"lead +ada +Which port\?", text)
    later = (datetime.now(UTC) + timedelta(minutes=1)).isoformat()
    assert api.operator.digest(api.run, since=later).incidents == []


def test_a_run_that_has_had_no_turn_has_cost_nothing(api, stand_in):
    stand_in()
    text = api.hub.runbus("usage", "--run", api.run).out
    assert "Estimated cost: $0.00." in text and "Not counted" not in text
