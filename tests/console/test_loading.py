"""How the console's files reach a browser."""

import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link

LINKED = "(links) => links.map((it) => new URL(it.href).pathname)"
LATER_VIEWS = re.compile(r"/views/(?!overview|approvals|signed-out)")


def test_the_first_page_needs_few_files_and_a_view_that_was_missed_comes_when_the_hub_does(shared, browser):
    with browser.new_context() as context:
        page, asked = context.new_page(), []
        page.on("request", lambda request: asked.append(urlsplit(request.url).path))
        page.route(LATER_VIEWS, lambda route: route.abort())
        page.goto(sign_in_link(shared.client))
        expect(page.locator("h1")).to_have_text("Overview")
        files = [it for it in asked if it.startswith("/console/") and not LATER_VIEWS.search(it)]
        assert len(files) <= 45 and [it for it in files if it.endswith(".css")] == ["/console/style.css"]
        assert "/console/core/printable.js" in page.locator("[rel=modulepreload]").evaluate_all(LINKED)

        context.set_offline(True)
        page.get_by_role("link", name="Administration").click()
        expect(page.get_by_role("alert")).to_contain_text("opens when it is back")
        expect(page.locator("h1")).to_have_text("Overview")
        page.unroute(LATER_VIEWS)
        context.set_offline(False)
        expect(page.locator("h1")).to_have_text("Administration")

        tag = page.request.get(address := f"{shared.url}/console/style.css").headers["etag"]
        assert page.request.get(address, headers={"If-None-Match": tag}).status == 304
