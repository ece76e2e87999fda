"""A failed turn in the console, in real Chromium."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link


def test_a_failed_turn_is_shown_as_text_and_continued_with_a_button(api, stand_in, visit):
    scout = stand_in("scout")
    page = visit(sign_in_link(api.operator), f"runs/{api.operator.run(api.run).id}/agents/{scout.name}")
    expect(page.get_by_text("None yet", exact=True)).to_be_visible()
    scout.fail("login", "<b>Please</b> log in")
    expect(page.get_by_text("<b>Please</b> log in", exact=True)).to_be_visible()
    expect(page.get_by_role("region", name="scout").get_by_text("Error", exact=True)).to_be_visible()

    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text("a new one is running")).to_be_visible()
    scout.finish("All is well.")
    expect(page.get_by_text("All is well.", exact=True)).to_be_visible()
    page.goto(page.url.removesuffix(f"/{scout.name}"))
    expect(page.get_by_role("row").filter(has_text="scout")).to_contain_text("Completed")
