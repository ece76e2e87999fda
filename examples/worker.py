"""Answers one question, which lists folders, with their longest and their most branching function."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import bus

BRANCHES = (
    ast.If,
    ast.IfExp,
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.ExceptHandler,
    ast.BoolOp,
    ast.comprehension,
)


class Function(NamedTuple):
    name: str
    place: str
    lines: int
    branches: int


def measure(folder: Path) -> Iterator[Function]:
    for path in sorted(folder.rglob("*.py")):
        if any(part.startswith(".") for part in path.relative_to(folder).parts):
            continue
        try:
            tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError) as error:
            print(f"Skipping {path}: {error}", file=sys.stderr)
            continue
        for node in ast.walk(tree):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                lines = (node.end_lineno or node.lineno) - node.lineno + 1
                branches = sum(isinstance(inner, BRANCHES) for inner in ast.walk(node))
                yield Function(node.name, f"{path}:{node.lineno}", lines, branches)


def report(function: Function, asker: str) -> None:
    name, place, lines, branches = function
    finding = {
        "claim": f"{name}() at {place} has {lines} lines and {branches} branches",
        "provenance": "computed",
        "evidence": f"lines={lines} branches={branches}",
    }
    bus.send("reviewer", "finding", finding, "--cc", asker)


def main() -> None:
    question = next(message for message in bus.mail() if message["type"] == "question")
    folders = question["body"]["text"].splitlines()[1:]
    functions = [function for folder in folders for function in measure(Path(folder))]
    if functions:
        longest = max(functions, key=lambda function: function.lines)
        most_branching = max(functions, key=lambda function: function.branches)
        for function in dict.fromkeys((longest, most_branching)):
            report(function, question["from"])
    bus.tool("reply", question["id"], f"I measured {len(functions)} functions.")


if __name__ == "__main__":
    main()
