"""A run's landings in the console."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from support.landers import Lander, ended


def test_a_runs_page_follows_its_landings(shared, clone, visit):
    run = shared.client.create_run("landings", repo=clone.path, check="! test -e bad")
    ada = Lander(shared, run.id, "ada")
    ended(shared.client, ada.ask({"good": ""}))
    panel = visit(sign_in_link(shared.client), f"runs/{run.id}").get_by_role("region", name="Landings")
    expect(panel).to_contain_text("Landed", timeout=30_000)
    ada.ask({"bad": ""})
    expect(panel).to_contain_text("The check exited with 1.", timeout=30_000)
    shared.stop_launched(run.id)
