"""Claims tasks until it is stopped. For each it writes a function, has it reviewed, and lands it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import bus

# What a model would come up with.
BODIES = {
    "mean": "return sum(values) / len(values)",
    "median": "return (sorted(values)[len(values) // 2] + sorted(values)[(len(values) - 1) // 2]) / 2",
    "summary": 'return f"mean {mean(values):g}, median {median(values):g}"',
}


def write(function: str, subject: str) -> None:
    with open("stats.py", "a") as library:
        library.write(f"\n\ndef {function}(values):\n    {BODIES[function]}\n")
    bus.git("commit", "--all", "--message", subject)


def have_reviewed(function: str) -> None:
    """Send the lead the commit and its test's log, and wait for the answer."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        log = Path(folder, f"{function}.log")
        with log.open("w") as output:
            subprocess.run([sys.executable, "-B", "-m", "unittest", "-v", "-k", function], stderr=output)
        question = "--type", "question", "--body", json.dumps({"text": f"May I land {function}?"})
        bus.tool("send", "--to", "lead", *question, "--commit", "HEAD", "--attach", str(log))
    next(bus.mail("--from", "lead"))


def main() -> None:
    while True:
        task = bus.tool("task", "claim", "--wait", bus.PATIENCE)
        function = task["title"].split()[-1]
        bus.git("merge", "runbus/main")
        write(function, task["title"])
        have_reviewed(function)
        while not bus.tool("task", "done", task["id"], expecting="conflict"):
            # Take the library as it has landed, and add the function to that.
            bus.git("merge", "--no-commit", "--strategy=ours", "runbus/main")
            bus.git("checkout", "runbus/main", "--", "stats.py")
            write(function, f"Merge the run's branch, and keep {function}")


if __name__ == "__main__":
    main()
