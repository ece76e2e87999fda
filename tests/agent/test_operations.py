"""The surfaces that are made from one declaration agree."""

import inspect

import pytest

from runbus.rules import operations
from runbus.rules.operations.declaration import resolve
from support.hub import note


@pytest.mark.parametrize("name", operations.NAMES)
def test_a_declaration_has_its_name_and_its_handler_takes_its_arguments(name):
    operation = operations.find(name)
    assert operation.name == name and (operation.handler or operation.route)
    if operation.handler:
        arguments = {each.name: None for each in operation.agent_arguments}
        inspect.signature(resolve(operation.handler)).bind("caller", **arguments)


def test_text_in_reply_to_a_message_is_an_answer_on_every_surface(api, new_agent):
    scout = new_agent()
    asked = api.operator.send(note("well?", scout.name), api.run).id
    assert scout("send", "--reply-to", asked, "-", input="command").ok
    assert not scout.mcp("send", reply_to=asked, text="-")[1]  # only a command line reads standard input
    assert api.runbus("send", "--run", api.run, "--to", scout.name, "--reply-to", asked, "operator").ok
    assert scout("send", "--reply-to", asked, "--type", "note", "aside").ok
    answers = [("answer", {"re": asked, "text": text}) for text in ("command", "-", "operator")]
    stored = [(each.type, each.body) for each in api.operator.log(api.run)[1:]]
    assert stored == [*answers, ("note", {"text": "aside"})]


def test_a_value_out_of_range_is_refused_by_name_on_every_surface(api):
    scout = api.joined()
    for refused in (scout("search", "w", "--limit", "0"), api.runbus("search", "w", "--limit", "0")):
        assert refused.status == 2 and "--limit cannot be 0. Give 1 or more." in refused.out
    assert "Give a whole number" in scout("cancel", "first").out
    assert scout.mcp("wait", timeout=-1) == ("invalid: `timeout` cannot be -1. Give 0 or more.", True)
    assert "Use one of: inbox, direct" in scout.mcp("send", to="operator", text="t", mode="now")[0]
