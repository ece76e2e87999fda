"""Concerns in the console, in real Chromium."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.draft import Draft
from support.party import Party


def test_one_of_an_agents_questions_is_dismissed(api, visit):
    scout = Party(api.hub).join("scout")
    for text in ("Which <b>port</b>?", "Which host?"):
        scout.send(Draft("question", {"text": text}, ["operator"]))
    rows = visit(sign_in_link(api.operator)).locator(".concerns li", has_text="asks operator")
    expect(rows).to_have_count(2)
    rows.filter(has_text="Which <b>port</b>?").get_by_role("button", name="Dismiss").click()
    expect(rows).to_have_count(1)
    (left,) = api.operator.concerns()
    assert "Which host?" in left.cause

    assert api.runbus(*left.remedy.split("`")[1].split()[1:]).ok
    expect(rows).to_have_count(0)
