"""What one participant did and was told, in its own order. Launched agents use this too, on Python 3.9."""

import json
import os
import threading
import time
from collections import defaultdict
from pathlib import Path

from runbus.rules.draft import Draft

# Files in the history folder by which the rig steers every participant.
ROSTER, HUSH, END = "roster.json", "hush", "end"
# How many spawned agents the lead may have alive.
MOST_CHILDREN = 2


class Journal:
    """It lies on a disk that never fills, and its writer is never killed."""

    def __init__(self, folder, name):
        self.name = name
        self.folder = Path(folder)
        self.path = self.folder / f"{name}.jsonl"
        self.path.touch()

    def write(self, kind, *facts):
        with self.path.open("a") as file:
            file.write(json.dumps([kind, *facts]) + "\n")

    def size(self):
        return self.path.stat().st_size

    def entries(self, start=0, end=None):
        with self.path.open() as file:
            file.seek(start)
            text = file.read(-1 if end is None else end - start)
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def told(self, signal):
        return (self.folder / signal).exists()

    def drafts(self, dice, rate):
        """Numbered notes with their keys, at `rate` a second. Some of those that are done come again."""
        others = [name for name in json.loads((self.folder / ROSTER).read_text()) if name != self.name]
        began, made = time.monotonic(), []
        while not self.told(HUSH):
            if time.monotonic() < began + len(made) / rate:
                time.sleep(min(0.25, 4 / rate))
                continue
            number = len(made) + 1
            to = dice.sample(others, 2 if dice.random() < 0.1 else 1)
            text = f"{self.name} {number} ".ljust(6000 if dice.random() < 0.01 else 60, "x")
            made.append((number, Draft("note", {"text": text}, to), f"key-{number}"))
            self.write("offered", number, text, to)
            yield made[-1]
            if dice.random() < 0.03:
                yield dice.choice(made[-50:])
        self.write("hushed")


def said(folder, sizes=None):
    """Every entry as (writer, *facts), by its kind. With `sizes`, only as far as each journal had got."""
    found = defaultdict(list)
    for name in sorted(path.stem for path in folder.glob("*.jsonl")) if sizes is None else sizes:
        for kind, *facts in Journal(folder, name).entries(end=sizes and sizes[name]):
            found[kind].append((name, *facts))
    return found


def side_by_side(*jobs):
    """Runs each job on a thread. If one raises, the process ends."""
    report = threading.excepthook
    threading.excepthook = lambda failure: (report(failure), os._exit(1))
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
