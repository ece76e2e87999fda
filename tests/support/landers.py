"""Launched agents that commit and land, and a check that a test can hold up."""

import os
from pathlib import Path

from runbus.client import landings
from runbus.rules.roster import OWN_RUN
from runbus.rules.work.landings import NewLanding

from .in_process import Agent
from .repos import Clone
from .waiting import until


class Lander(Agent):
    """A launched agent with its checkout `repo`."""

    def __init__(self, hub, run, label, node="local", **options):
        self.puppet = hub.puppet(run, node, label, **options)
        super().__init__(self.puppet.env, self.puppet.env["PWD"], self.puppet.name)
        self.repo, self.client = Clone(self.cwd), self.puppet.mail.client

    def ask(self, files):
        """Commit the files and queue the landing, without waiting for it."""
        return landings.ask(self.client, OWN_RUN, NewLanding(self.repo.commit(files)))


class Gate:
    """A check's `command` that logs each start, and waits for `open` if the tree has the file `hold`."""

    def __init__(self, folder):
        self._log, self._open = Path(folder) / "starts", Path(folder) / "open"
        self._log.touch()
        self.command = f"echo $$ >> {self._log}; while test -e hold -a ! -e {self._open}; do sleep 0.05; done"

    def starts(self):
        """Return the pid of each start's shell."""
        return [int(each) for each in self._log.read_text().split()]

    def reached(self, count=1):
        until(lambda: len(self.starts()) >= count)
        return self.starts()[count - 1]

    def open(self):
        self._open.touch()


def ended(client, landing):
    """Wait for a landing's end, as an operator."""
    found = landings.follow(client, landing, 60)
    assert not found.is_open, found
    return found


def is_running(pid):
    return os.path.exists(f"/proc/{pid}") and " Z " not in Path(f"/proc/{pid}/stat").read_text()
