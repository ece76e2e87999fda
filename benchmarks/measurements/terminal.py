"""Typing into an agent's live terminal in the console."""

import statistics
import time
from contextlib import ExitStack
from string import ascii_lowercase

import pytest

from runbus.cli.commands.console import sign_in_link
from runbus.rules.requests import NewLaunch
from support.browser import chromium
from support.programs import need
from support.waiting import until

from ..arrivals import Copy, Skipped, exactly_once
from ..cluster import RUN, cluster
from ..registry import Figure, Outcome, Trial, measurement

_BETWEEN_KEYS = 0.1
_SHOWN = 'document.querySelector(".terminal-rows > :nth-child(2)").textContent.trim()'
# Notes the time from each key's event to the frame that draws its echo.
_STOPWATCH = f"""() => {{
  window.delays = [];
  let pressed;
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  const changes = {{ childList: true, characterData: true, subtree: true }};
  new MutationObserver(() => requestAnimationFrame(() => {{
    if ({_SHOWN}.length > delays.length) delays.push(performance.now() - pressed);
  }})).observe(document.querySelector(".terminal-rows"), changes);
}}"""


@measurement
def terminal(trial: Trial) -> Outcome:
    """A key's echo in the console's terminal, for an agent on this machine and one over SSH."""
    keys = (ascii_lowercase * 3)[: 3 if trial.short else 60]
    figures: list[Figure] = []
    sent: list[Copy] = []
    shown: list[Copy] = []
    with ExitStack() as stack:
        try:
            need("tmux")
            page = stack.enter_context(chromium(trial.folder)).new_page()
        except (pytest.skip.Exception, pytest.fail.Exception):
            raise Skipped("it needs chromium and tmux on PATH") from None
        bus = stack.enter_context(cluster(trial.folder, 1))
        page.goto(sign_in_link(bus.hub.client))
        page.get_by_role("link", name=RUN).first.wait_for()
        for where, node in (("local", "local"), ("over SSH", bus.nodes[0])):
            agent = bus.hub.client.launch(RUN, NewLaunch(node, ["sh", "-c", f"echo {node}; exec cat"]))
            page.goto(f"{bus.hub.url}/#/runs/{agent.run_id}/agents/{agent.name}")
            page.locator(".terminal-rows > :first-child", has_text=node).click()
            page.evaluate(_STOPWATCH)
            for count, key in enumerate(keys):
                time.sleep(_BETWEEN_KEYS)
                page.keyboard.press(key)
                until(lambda count=count: page.evaluate("delays.length") > count)
            delays = page.evaluate("delays")
            sent += [Copy(str(place), node, key) for place, key in enumerate(keys)]
            shown += [Copy(str(place), node, key) for place, key in enumerate(page.evaluate(_SHOWN))]
            figures += [
                Figure(f"a key's echo, {where}: median", statistics.median(delays), "ms", at_most=50),
                Figure(f"a key's echo, {where}: slowest", max(delays), "ms"),
            ]
    work = f"{len(keys)} keys to each agent, from the event in Chromium to the frame that draws its echo"
    return Outcome(work, figures, exactly_once(sent, shown), bus.raised)
