"""The web console on a full run, and what it costs the hub."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import pytest
from playwright.sync_api import Page

from runbus.cli.commands.console import sign_in_link
from runbus.rules.draft import Draft
from support.browser import chromium
from support.hub import note
from support.waiting import until

from ..arrivals import Copy, Skipped, Void, exactly_once
from ..cluster import RUN, Cluster, cluster
from ..console_pages import LONG_DIFF, every_page, time_to_open
from ..load import Load
from ..registry import Figure, Outcome, Trial, measurement
from ..usage import CpuMeter

CLIENTS, BODY_BYTES = 16, 500
_BETWEEN_MESSAGES = 0.25
_TEAMS_MAIL = 100

# Notes when each message is first on the page, at the frame that draws it.
_STOPWATCH = """
window.seen = new Map();
new MutationObserver(() => requestAnimationFrame(() => {
  for (const article of document.querySelectorAll("article")) {
    if (!seen.has(article.ariaLabel)) seen.set(article.ariaLabel, [performance.now(), Date.now()]);
  }
})).observe(document, { childList: true, subtree: true });
"""
_ON_PAGE = """[...document.querySelectorAll("article")].map(
  (article) => [article.ariaLabel, article.querySelector(".text")?.textContent ?? ""])"""


@measurement
def console(trial: Trial) -> Outcome:
    """Opening each page of a full hub in Chromium, a new message showing, and sends beside it."""
    count, opens, news = (320, 1, 3) if trial.short else (16_384, 5, 20)
    room, typed, burst = count + news + _TEAMS_MAIL, count // 16, count * 5 // 16
    with ExitStack() as stack:
        try:
            page = stack.enter_context(chromium(trial.folder)).new_context().new_page()
        except (pytest.skip.Exception, pytest.fail.Exception):
            raise Skipped("it needs chromium on PATH") from None
        needs = dict.fromkeys(("messages", "unresolved", "unresolved_per_recipient"), room)
        bus = stack.enter_context(cluster(trial.folder, 2, **needs))
        names = [agent.name for agent in bus.recipients(1 if trial.short else 8)]
        tokens = [bus.hub.token(f"client{number}", "send") for number in range(CLIENTS)]
        run = f"{bus.hub.url}/#/runs/{RUN}/threads"

        def flood(company: str) -> list[Figure]:
            load, before = Load(bus.hub.url, tokens, names, burst, BODY_BYTES), bus.hub.client.run(RUN)
            meter = CpuMeter({company: [bus.controller]})
            _in_a_thread(load.run)
            bus.wait_for("node-stored", before.messages + burst)
            return meter.per_message(burst)

        _discuss(bus, names, typed)
        flood("warming up")
        costs = flood("no console")
        page.add_init_script(_STOPWATCH)
        page.goto(sign_in_link(bus.hub.client))
        page.wait_for_selector(".traffic")
        page.goto(run)
        page.wait_for_selector("article")
        costs += flood("open console")
        if (stored := bus.hub.client.run(RUN).messages) != count:
            raise Void(f"{count} messages were sent, and the controller holds {stored}.")

        def open_cold(address: str) -> float:
            page.goto("about:blank")
            page.context.new_cdp_session(page).send("Network.clearBrowserCache")
            page.goto(address, wait_until="commit")
            return _when_seen(page, "[...seen.keys()][0]")[0]

        cold = [open_cold(run) for _ in range(opens)]
        sent, delays = [], []
        for number in range(news):
            time.sleep(_BETWEEN_MESSAGES)
            began, text = time.time(), f"news {number}"
            sent.append(Copy(bus.hub.client.send(note(text, names[0]), RUN).id, "page", text))
            delays.append(_when_seen(page, repr(sent[-1].id))[1] - 1000 * began)
        shown = [
            Copy(name, "page", text) for name, text in page.evaluate(_ON_PAGE) if text.startswith("news")
        ]
        with every_page(bus.hub, trial.folder, typed) as places:
            page.goto("about:blank")
            page = page.context.new_page()  # without the stopwatch, which reads the page at every change
            page.goto(sign_in_link(bus.hub.client))
            page.wait_for_selector(".traffic")
            opened = {
                name: statistics.median(time_to_open(page, place) for _ in range(opens))
                for name, place in places.items()
            }

    diff, slowest = opened.pop(LONG_DIFF), max(opened, key=opened.__getitem__)
    figures = [
        *(Figure(f"open {name}: median", value, "ms") for name, value in opened.items()),
        Figure(f"open a page: slowest median of {len(opened)}", opened[slowest], "ms", 500, basis=slowest),
        Figure(f"open {LONG_DIFF}: median", diff, "ms", at_most=500),
        Figure("load the threads, cache empty: median", statistics.median(cold), "ms", at_most=500),
        Figure("new message shown: median", statistics.median(delays), "ms", at_most=100),
        Figure("new message shown: slowest", max(delays), "ms"),
        *costs,
    ]
    work = f"a run of {count:,} messages and {typed:,} tasks, beside a team of five; CPU is the controller's"
    return Outcome(work, figures, exactly_once(sent, shown), bus.raised)


def _discuss(bus: Cluster, names: list[str], count: int) -> None:
    """Threads of four typed messages, so that the boards have work to do."""
    for number in range(count // 4):

        def send(kind: str, **body: object) -> str:
            return bus.hub.client.send(Draft(kind, body, [names[number % len(names)]]), RUN).id  # noqa: B023

        finding = send("finding", claim=f"Claim {number}", provenance="computed")
        send("rank", re=finding, score=number % 100 / 100, basis="Checked.")
        send("answer", re=send("question", re=finding, text="Sure?"), text="Yes.")
    bus.wait_for("node-stored", count)


def _in_a_thread(work: Callable[[], None]) -> None:
    """Playwright holds this thread's event loop."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


def _when_seen(page: Page, message: str) -> list[Any]:
    """`message` is a JavaScript expression for its id."""
    return until(lambda: page.evaluate(f"window.seen?.get({message})"))
