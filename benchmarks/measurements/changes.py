"""The console's Changes page, with a long diff."""

import statistics
from contextlib import ExitStack

import pytest

from runbus.cli.commands.console import sign_in_link
from support.browser import chromium
from support.repos import Clone

from ..arrivals import Copy, Skipped, exactly_once
from ..cluster import cluster
from ..registry import Figure, Outcome, Trial, measurement

# Goes to an address, and returns the milliseconds until the frame with its first diff has been drawn.
_OPEN = """(address) => new Promise((done) => {
  const began = performance.now();
  location.href = address;
  const look = () => document.querySelector(".changed pre")
    ? setTimeout(() => done(performance.now() - began)) : requestAnimationFrame(look);
  requestAnimationFrame(look);
})"""


@measurement
def changes(trial: Trial) -> Outcome:
    """Opening a 10,000-line diff in Chromium, as one file and as 100."""
    opens = 1 if trial.short else 5
    clone = Clone.new(trial.folder / "project")
    figures, sent, shown = [], [], []
    with ExitStack() as stack:
        try:
            page = stack.enter_context(chromium(trial.folder)).new_page()
        except (pytest.skip.Exception, pytest.fail.Exception):
            raise Skipped("it needs chromium on PATH") from None
        commits = {files: _change(clone, files) for files in (1, 100)}
        bus = stack.enter_context(cluster(trial.folder, 1))
        run = bus.hub.client.create_run("changes", repo=clone.path).id
        page.goto(sign_in_link(bus.hub.client))
        page.wait_for_selector(".traffic")
        for files, commit in commits.items():
            name, query = ("one file", "&file=1/0.py") if files == 1 else (f"{files} files", "")
            times = []
            for _ in range(opens):
                page.goto(f"{bus.hub.url}/#/")
                page.wait_for_selector(".traffic")
                times.append(page.evaluate(_OPEN, f"#/runs/{run}/changes?commit={commit}{query}"))
            figures.append(Figure(f"open {name}: median", statistics.median(times), "ms", at_most=500))
            sent.append(Copy(name, "page", str(files)))
            shown.append(Copy(name, "page", str(page.locator(".changed").count())))
    work = (
        "every other line changed; opened from the overview; of 100 files, 15 show their hunks"
    )
    return Outcome(work, figures, exactly_once(sent, shown), bus.raised)


def _change(clone: Clone, files: int) -> str:
    """Return a commit that removes 5,000 lines and adds 5,000, in so many files."""

    def version(word: str) -> dict[str, str]:
        lines = (f"keep_{n} = {n}\nvalue_{n} = compute({n}, '{word}')\n" for n in range(5000 // files))
        return dict.fromkeys((f"{files}/{number}.py" for number in range(files)), "".join(lines))

    clone.commit(version("old"))
    return clone.commit(version("new"))
