"""Collects the workers' findings and, when asked, ranks each against the worst of them."""

import re

import bus


def rank(measures: dict[str, tuple[int, int]], asker: str) -> None:
    for finding, (lines, branches) in measures.items():
        length = lines / max(each for each, _ in measures.values())
        branching = branches / max(1, *(each for _, each in measures.values()))
        basis = f"{length:.0%} of the greatest length, {branching:.0%} of the most branches"
        bus.send(asker, "rank", {"re": finding, "score": round((length + branching) / 2, 2), "basis": basis})


def main() -> None:
    measures: dict[str, tuple[int, int]] = {}
    for message in bus.mail():
        if message["type"] == "question":
            rank(measures, message["from"])
            bus.tool("reply", message["id"], f"I ranked {len(measures)} findings.")
            return
        if found := re.fullmatch(r"lines=(\d+) branches=(\d+)", message["body"].get("evidence", "")):
            measures[message["id"]] = int(found[1]), int(found[2])


if __name__ == "__main__":
    main()
