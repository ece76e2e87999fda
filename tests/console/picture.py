"""Takes the README's picture of the console, `docs/console.png`. Run it with `make picture`."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from support.browser import chromium
from support.busy_team import busy_team
from support.hub import Hub
from support.programs import ROOT


def main():
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Hub(Path(folder, "hub")) as hub,
        busy_team(hub, folder) as team,
        chromium(folder) as browser,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, device_scale_factor=1.5)
        page.goto(sign_in_link(hub.client))
        page.get_by_role("link", name=team.run.name).first.click()
        expect(page.get_by_role("region", name="Landings")).to_be_visible()
        page.mouse.move(0, 0)
        page.screenshot(path=ROOT / "docs/console.png")


if __name__ == "__main__":
    main()
