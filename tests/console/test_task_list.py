"""A run's task list in the console."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.operations.tasks import TASK_ADD
from support.joined import invited


def test_an_operator_follows_and_manages_the_tasks(shared, room, visit, tmp_path):
    ada = invited(shared, room, tmp_path, "ada")
    page = visit(sign_in_link(shared.client), f"runs/{room}/tasks")
    panel, dialog = page.get_by_role("region", name="Tasks"), page.get_by_role("dialog")
    expect(panel).to_contain_text("No tasks yet")
    first = shared.client.call(TASK_ADD, run=room, title="<b>Lexer</b>").id
    lexer, parser = (panel.get_by_role("row").filter(has_text=it) for it in ("<b>Lexer</b>", "Parser"))
    expect(lexer).to_contain_text("Ready")

    def press(where, name):
        where.get_by_role("button", name=name, exact=True).click()

    press(panel, "Add task")
    dialog.get_by_label("Title").fill("Parser")
    dialog.locator("[name=text]").fill("Keep the grammar.")
    dialog.locator("[name=after]").fill("t999999")
    press(dialog, "Add")
    expect(dialog.get_by_role("alert")).to_contain_text("t999999")
    dialog.locator("[name=after]").fill(first)
    press(dialog, "Add")
    expect(parser).to_contain_text(f"Waiting{first}")

    press(lexer, "Assign")
    press(dialog, "Assign")
    expect(lexer).to_contain_text("For ada")
    assert ada("task", "claim").ok["id"] == first
    expect(lexer).to_contain_text("Claimedada")
    press(lexer, "Release")
    expect(dialog).to_contain_text("ada is told to stop.")
    press(dialog, "Release")
    expect(lexer).to_contain_text("Ready")
    press(lexer, "Cancel")
    press(dialog, "Cancel task")
    expect(parser).to_contain_text(f"Held by the failed or cancelled {first}")

    panel.get_by_label("State").select_option("waiting")
    expect(lexer).to_have_count(0)
    parser.get_by_role("link", name="Parser").click()
    expect(page.get_by_role("main")).to_contain_text("Keep the grammar.")
