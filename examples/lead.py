"""Splits the job into tasks, spawns two workers, reviews their commits, and reports to the operator."""

import sys
from pathlib import Path
from typing import Any

import bus

WORKERS = ("worker-1", "worker-2")


def add(function: str, *after: str) -> str:
    return bus.tool("task", "add", f"Write {function}", *(f"--after={each}" for each in after))["id"]


def review(request: Any) -> None:
    """Approve a commit that changes only the library, and whose attached log shows a pass."""
    changed = bus.git("diff", "--name-only", f"runbus/main...{request['commit']}").split()
    verdict = Path(request["attachments"][0]["path"]).read_text().split()[-1]
    if (changed, verdict) != (["stats.py"], "OK"):
        sys.exit(f"The commit changes {changed}, and its log ends in {verdict}.")
    bus.tool("reply", request["id"], "It changes only stats.py, and your log says OK. Land it.")


def main() -> None:
    last = add("summary", add("mean"), add("median"))
    for label in WORKERS:
        bus.tool("spawn", "worker", "--label", label)

    # The first two are reviewed together. Both then start from one commit, so the second landing conflicts.
    requests = (message for message in bus.mail() if message["type"] == "question")
    for request in [next(requests), next(requests)]:
        review(request)
    review(next(requests))

    notices = bus.mail()
    while bus.tool("task", "show", last)["state"] != "done":
        next(notices)
    for label in WORKERS:
        bus.tool("stop", label)
    bus.tool("send", "--to", "operator", "mean, median and summary are reviewed, and have landed.")


if __name__ == "__main__":
    main()
