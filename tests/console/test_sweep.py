"""Every page of the console, at both widths and in both schemes, on an empty hub and with a busy team."""

from itertools import product

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from support.busy_team import busy_team
from support.seat import PHONE

# Returns what is wrong with the page's layout, and each text whose contrast is below WCAG's level AA.
FAULTS = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const light = (colours) => {
        for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((it) => it / 255)
            .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (it) => (it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : []);
    const hasText = (it) => [...it.childNodes].some((node) => node.data?.trim());
    const faults = document.documentElement.scrollWidth > innerWidth ? ["wider than the screen"] : [];
    if (document.querySelector("main").offsetTop > 70) faults.push("the content does not come first");
    for (const it of document.querySelectorAll("#app :not(svg *, option)")) {
        if (!hasText(it) || !it.checkVisibility()) continue;
        const [paper, ink] = [light(behind(it)), light([getComputedStyle(it).color])];
        if (Math.max(ink / paper, paper / ink) < 4.5) faults.push(`faint: ${it.className} ${it.textContent}`);
        const small = it.matches(".button, .tabs a") && it.offsetHeight < 32;
        if (small && innerWidth < 760) faults.push(`hard to touch: ${it.textContent}`);
    }
    return faults;
}"""
LINKS = "(links) => links.map((it) => it.hash)"


def sweep(page, url, *places):
    """Opens these places and all that their menus and tabs lead to. Returns each one's faults."""
    queue, faults = list(places), {}
    for place in queue:
        page.evaluate("location.hash = '#/nowhere'")
        expect(page.locator("main")).to_contain_text("no such page")
        page.goto(f"{url}/{place}")
        expect(page.locator("main")).not_to_contain_text("no such page")
        expect(page.locator("main")).not_to_contain_text("This cannot be shown")
        links = page.locator("nav:not(.pager) a:not([href*='?'])").evaluate_all(LINKS)
        queue += [each for each in dict.fromkeys(links) if each not in queue]
        for width, scheme in product((1280, 360), ("light", "dark")):
            page.set_viewport_size({"width": width, "height": 740})
            page.emulate_media(color_scheme=scheme)
            faults[place, width, scheme] = page.evaluate(FAULTS)
    return faults


def test_every_page_fits_and_can_be_read(hub, visit, tmp_path):
    page = visit(sign_in_link(hub.client), **PHONE)
    empty = sweep(page, hub.url, "#/")
    with busy_team(hub, tmp_path) as team:
        run = f"#/runs/{team.run.id}"
        details = f"agents/{team.agents['parser'].name}", "tasks/t1", "search?q=parser"
        busy = sweep(page, hub.url, "#/", run, *(f"{run}/{each}" for each in details))
    assert (f"{run}/findings", 360, "dark") in busy and ("#/admin/peers", 360, "dark") in empty
    found = {fault: where for where, faults in [*empty.items(), *busy.items()] for fault in faults}
    assert not found, "\n".join(f"{where}: {fault}" for fault, where in found.items())
