"""A run's task list in the console."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.client import tasks
from runbus.rules.operations.tasks import TASK_ADD
from support.party import Party


def test_an_operator_follows_and_manages_the_tasks(shared, seat):
    party = Party(shared)
    ada = party.join("ada")
    page = seat.visit(sign_in_link(shared.client), f"runs/{party.run}/tasks")
    panel, dialog = page.get_by_role("region", name="Tasks"), page.get_by_role("dialog")
    expect(panel).to_contain_text("No tasks yet")
    first = shared.client.call(TASK_ADD, run=party.run, title="<b>Lexer</b>").id
    lexer, parser = (panel.get_by_role("listitem").filter(has_text=it) for it in ("<b>Lexer</b>", "Parser"))
    expect(lexer).to_contain_text("Ready")

    def press(where, name):
        seat.press(where.get_by_role("button", name=name, exact=True))

    press(panel, "Add task")
    seat.fill(dialog.get_by_label("Title"), "Parser")
    seat.fill(dialog.locator("[name=text]"), "Keep the grammar.")
    seat.fill(dialog.locator("[name=after]"), "t999999")
    press(dialog, "Add")
    expect(dialog.get_by_role("alert")).to_contain_text("t999999")
    seat.fill(dialog.locator("[name=after]"), first)
    press(dialog, "Add")
    expect(parser).to_contain_text(f"Needs{first} ready")
    expect(lexer).to_contain_text(f"Needed by{parser.get_attribute('aria-label')} waiting")

    press(lexer, "Assign")
    press(dialog, "Assign")
    expect(lexer).to_contain_text("For ada")
    assert tasks.claim(ada).id == first
    expect(lexer).to_contain_text("Claimedada")
    press(lexer, "Release")
    expect(dialog).to_contain_text("ada is told to stop.")
    press(dialog, "Release")
    expect(lexer).to_contain_text("Ready")
    press(lexer, "Cancel")
    press(dialog, "Cancel task")
    expect(parser).to_contain_text(f"Held by the failed or cancelled {first}")

    seat.press(page.get_by_role("navigation", name="State").get_by_role("link", name="Waiting"))
    expect(lexer).to_have_count(0)
    seat.press(parser.get_by_role("link", name="Parser"))
    expect(page.get_by_role("main")).to_contain_text("Keep the grammar.")
    expect(page.get_by_role("main")).to_contain_text(f"Needs{first} <b>Lexer</b>Cancelled")
