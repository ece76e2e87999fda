"""Shares some folders between two workers, has their findings ranked, and reports to the operator.

    lead.py FOLDER...

It needs agents labelled worker-1, worker-2 and reviewer. Each folder is a path in the workers' workspaces.
"""

import sys
from typing import Any

import bus

WORKERS = ("worker-1", "worker-2")


def until_answer(sender: str) -> list[Any]:
    """Return the bodies that `sender` sends before its answer. Its order is kept, so none comes later."""
    bodies: list[Any] = []
    for message in bus.mail(sender):
        if message["type"] == "answer":
            break
        bodies.append(message["body"])
    return bodies


def main(folders: list[str]) -> None:
    bus.meet(*WORKERS, "reviewer")
    shares = {worker: folders[index :: len(WORKERS)] for index, worker in enumerate(WORKERS[: len(folders)])}
    for worker, share in shares.items():
        text = "\n".join(["Which functions in these folders are hardest to read?", *share])
        bus.send(worker, "question", {"text": text})
    claims = {finding["id"]: finding["claim"] for worker in shares for finding in until_answer(worker)}

    bus.send("reviewer", "question", {"text": "The findings are in. Which matter most?"})
    ranks = sorted(until_answer("reviewer"), key=lambda rank: -rank["score"])

    lines = [f"{rank['score']:.2f}  {claims[rank['re']]}" for rank in ranks]
    report = "\n".join(lines) or "The workers found no Python function."
    bus.send("operator", "note", {"text": report}, "--subject", "What to simplify first")


if __name__ == "__main__":
    main(sys.argv[1:] or ["."])
