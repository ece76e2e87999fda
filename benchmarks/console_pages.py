"""Every page of the console, filled with work, and how long each takes to open."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page

from runbus.rules.operations.tasks import TASK_ADD
from support.busy_team import busy_team
from support.hub import Hub

from .cluster import RUN

DIFF_LINES = 10_000
LONG_DIFF = f"a diff of {DIFF_LINES:,} lines"
_LAST_LINE = f"value_{DIFF_LINES - 1} "
_BOARDS = ("findings", "questions", "handoffs", "costs")
_ADMINISTRATION = ("users", "invites", "peers", "notifications", "capacity", "settings", "audit")

# Goes to an address, and gives the milliseconds until the frame that has an element with the text is drawn.
_OPEN = """([address, selector, text]) => new Promise((done, fail) => {
  const began = performance.now();
  const watch = new MutationObserver(() => {
    const found = [...document.querySelectorAll(`main ${selector}`)];
    if (!found.some((it) => it.textContent.includes(text))) return;
    watch.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
  });
  watch.observe(document, { childList: true, subtree: true, characterData: true });
  setTimeout(() => fail(new Error(`${address} did not show ${selector} ${text}`)), 60_000);
  location.hash = `#/${address}`;
})"""

# A page's address, and a selector and a text that show that it is there.
Place = tuple[str, str, str]


@contextmanager
def every_page(hub: Hub, folder: Path, task_count: int) -> Generator[dict[str, Place]]:
    """Add tasks to the full run and a busy team beside it, and yield the pages by name."""
    added: list[str] = []
    for number in range(task_count):
        after = added[-3:] if number % 10 else []
        added.append(hub.client.call(TASK_ADD, run=RUN, title=f"Task {number}", after=after).id)
    with busy_team(hub, folder) as team:
        text = "".join(f"value_{number} = compute({number}, 'text')\n" for number in range(DIFF_LINES))
        team.clone.git("pull", "-q", hub.state / "code" / f"{team.run.id}.git", "main")
        team.clone.commit({"table.py": text})
        hub.client.push(team.run.id, team.clone.path, unchecked=True)
        full, busy = f"runs/{RUN}", f"runs/{team.run.id}"
        thread, request = hub.client.log(RUN, tail=1)[0].id, hub.client.approvals()[0].id
        current = "[aria-current]"
        yield {
            "the overview": ("", ".traffic", ""),
            "the inbox": ("inbox", "article", ""),
            "the hub's digest": ("digest", ".digest", ""),
            "a request": (f"approvals/{request}", "article", ""),
            "the full run's team": (full, ".team", ""),
            "the busy team": (busy, ".team", ""),
            "agents": (f"{full}/agents", "table", ""),
            "an agent": (f"{busy}/agents/{team.agents['parser'].name}", ".facts", "Last words"),
            "threads": (f"{full}/threads", "article", ""),
            "a thread": (f"{full}/threads/{thread}", "article", ""),
            **{name: (f"{full}/{name}", current, name.title()) for name in (*_BOARDS, "network")},
            "a search": (f"{full}/search?q=claim", "article", ""),
            "tasks": (f"{full}/tasks", ".tasks", ""),
            "a full page of tasks": (f"{full}/tasks?state=waiting", ".tasks", ""),
            "a task": (f"{full}/tasks/{added[-1]}", ".facts", "Needs"),
            "changes": (f"{busy}/changes", ".changed", "table.py"),
            LONG_DIFF: (f"{busy}/changes?file=table.py", ".changed", _LAST_LINE),
            "usage": (f"{busy}/usage", ".chart", ""),
            "a run's digest": (f"{full}/digest?since=12h", ".digest", ""),
            **{name: (f"admin/{name}", current, name.title()) for name in _ADMINISTRATION},
        }


def time_to_open(page: Page, place: Place) -> float:
    """Return the milliseconds that it takes from a page that has fetched nothing for it."""
    page.evaluate(_OPEN, ["nowhere", "h3", "no such page"])
    return page.evaluate(_OPEN, list(place))
