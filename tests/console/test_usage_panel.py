"""A run's usage in the console."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.work.usage import ChangeCaps
from support.stand_in import StandIn


def test_a_runs_page_shows_usage_and_follows_its_cap(shared, room, visit, tmp_path):
    ada = StandIn(shared, room, tmp_path / "ada", "ada")
    try:
        ada.use("claude-sonnet-4-5-20250929", 1_200_000, 34_000, cost=4.2)
        ada.use("<b>home-made</b>", 10, 5)
        ada.settle()
    finally:
        ada.close()
    page = visit(sign_in_link(shared.client), f"runs/{shared.client.run(room).id}")
    panel = page.get_by_role("region", name="Usage")
    for text in ("1.23M", "$4.20+", "<b>home-made</b>", "unknown", "no known price, by ada"):
        expect(panel).to_contain_text(text, timeout=30_000)
    shared.client.change_caps(room, ChangeCaps(10**7, 4))
    expect(panel).to_contain_text("At its cap", timeout=30_000)
    panel.get_by_role("button", name="Caps").click()
    page.get_by_role("dialog").get_by_label("Estimated cost").fill("")
    page.get_by_role("button", name="Set caps").click()
    expect(panel).not_to_contain_text("At its cap", timeout=30_000)
    assert shared.client.run(room).usage.max_tokens == 10**7
