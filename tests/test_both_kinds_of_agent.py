"""Each verb does the same for a joined and a launched agent, on the command line and as an MCP tool."""

import json

import pytest

from support.hub import note
from support.waiting import until


def tell(api, agent, text):
    """Send a note as the operator, and wait until the agent lists it."""
    sent = api.operator.send(note(text, agent.name), api.run)
    until(lambda: sent.id in [each["id"] for each in agent("inbox").ok])
    return sent


def test_an_agent_knows_its_name_label_and_run(api, new_agent):
    scout = new_agent("scout")
    me = scout("whoami").ok
    assert (me["name"], me["label"], me["run"]) == (scout.name, "scout", api.run)
    text, failed = scout.mcp("agents")
    assert scout.name in text and not failed


def test_listing_marks_nothing_and_reading_marks_mail_read(api, new_agent):
    scout = new_agent()
    sent = tell(api, scout, "look at the parser")
    assert api.hub.states(api.run)[sent.id, scout.name] != "tool-read"
    assert "look at the parser" in scout.text("read", sent.id).out
    api.hub.reaches(api.run, sent, "tool-read")
    assert scout("inbox").ok == []


def test_a_reply_reaches_the_operators_inbox(api, new_agent):
    scout = new_agent()
    asked = tell(api, scout, "which test?")
    answer = scout("reply", asked.id, "-", input="this one").ok
    assert answer["id"] in api.runbus("inbox", "--run", api.run).out
    assert [(each.body["text"], each.reply_to) for each in api.operator.log(api.run)][1:] == [
        ("this one", asked.id)
    ]
    api.hub.reaches(api.run, asked, "tool-read")


def test_mail_sent_as_a_tool_call_is_waited_for_and_read_as_one(api, new_agent):
    scout, builder = new_agent("scout"), api.joined("builder")
    assert not builder.mcp("send", to="scout", text="it builds")[1]
    (message,) = api.operator.log(api.run)
    assert message.id in scout.mcp("wait")[0]
    assert "it builds" in scout.mcp("read", id=message.id)[0]
    api.hub.reaches(api.run, message, "tool-read")


def test_a_key_sends_once_and_serves_one_message(api, new_agent):
    scout = new_agent()
    first, again = (scout("send", "--to", "operator", "--key", "k", "done").ok for _ in range(2))
    assert first["id"] == again["id"]
    assert scout("send", "--to", "operator", "--key", "k", "not done").code == "key-reused"
    assert api.hub.texts(api.run) == ["done"]


def test_an_unknown_recipient_is_refused_on_both_surfaces(api, new_agent):
    scout = new_agent()
    assert scout("send", "--to", "nobody", "hello").code == "unknown-recipient"
    text, failed = scout.mcp("send", to="nobody", text="hello")
    assert failed and text.startswith("unknown-recipient")
    assert api.hub.texts(api.run) == []


def test_a_changed_profile_is_found_by_others(api, new_agent):
    scout, builder = new_agent("scout"), api.joined("builder")
    assert scout("profile", "--purpose", "reads parsers").ok
    assert [each["name"] for each in builder("agents", "parsers").ok] == [scout.name]


def test_search_and_thread_show_only_ones_own_mail(api, new_agent):
    scout, builder = new_agent(), api.joined()
    own, other = tell(api, scout, "walrus one"), tell(api, builder, "walrus two")
    assert [each["id"] for each in scout("search", "walrus").ok] == [own.id]
    assert "walrus one" in json.dumps(scout("thread", own.id).ok)
    assert scout("thread", other.id).code == scout("read", other.id).code == "unknown-message"


def test_a_cancelled_delivery_leaves_the_inbox_and_shows_in_receipts(api, new_agent):
    scout, builder = new_agent(), api.joined("builder")
    (delivery,) = scout("send", "--to", "builder", "never mind").ok["deliveries"]
    assert scout("cancel", delivery["id"]).ok
    assert builder("inbox").ok == []
    assert [each["state"] for each in scout("receipts").ok] == ["cancelled"]


@pytest.mark.parametrize("words", [["read"], ["send", "--to", "operator", "two", "words"], ["dance"]])
def test_wrong_usage_has_its_own_status_and_sends_nothing(api, words):
    done = api.joined().text(*words)
    assert (done.status, done.out) == (2, "") and "--help" in done.err
    assert api.hub.texts(api.run) == []
