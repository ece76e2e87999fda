"""A finished run with spools on a node, and the checks that tests of its archival share."""

import json
import subprocess
from contextlib import contextmanager

from .hub import BIN, drifted_counters, note, refused

TABLES = ("run", "member", "launch", "message", "delivery", "rejection", "tally")


class History:
    """A finished run of two stopped agents, whose spools hold read, cancelled, sent and rejected mail."""

    def __init__(self, hub, node="local", name="work"):
        self.hub, self.name, self.output = hub, name, hub.folder / f"archive-of-{name}"
        self.id = hub.client.create_run(name).id
        self.first, self.second = (hub.puppet(self.id, node) for _ in range(2))
        asked = hub.client.send(note("Grüße", self.first.name, subject="é"), self.id, key=f"{name}-key")
        hub.reaches(self.id, asked, "node-stored")
        self.first.mail.read(asked.id)
        for _ in range(2):  # alike but for their keys
            assert self.first.mail.send(note("twin", self.second.name)).sent
        refused(self.second.mail.send, note("astray", "nobody"))
        hub.client.finish(self.id)
        self.envelopes = [(each.id, each.body) for each in hub.client.log(self.id)]
        self.whole = self.rows()

    @property
    def arguments(self):
        return ["bus-archive", "--run", self.name, "--output", self.output, "--confirm", "--json"]

    def archive(self):
        return self.hub.runbus(*self.arguments)

    @contextmanager
    def archiving(self):
        """Run the archive command in the background for the length of a `with`."""
        command = [BIN / "runbus", *self.arguments]
        with subprocess.Popen(command, env=self.hub.env, stdout=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()

    def rows(self):
        """Return the number of rows in each of `TABLES`."""
        with self.hub.database() as db:
            return {table: db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES}

    def step(self):
        """Return the step that the run's archival has reached, or None."""
        with self.hub.database() as db:
            return (db.execute("SELECT step FROM archive WHERE run = ?", [self.id]).fetchone() or [None])[0]

    def shelf(self, agent):
        """Return the folder to which archival moves this agent's spool."""
        return agent.spool.parent.parent / "archive" / self.id / agent.name

    def check_copy(self):
        """Check that the archive verifies and holds every message. Return its spools, by agent."""
        assert self.hub.runbus("bus-verify", self.output, "--json").ok["kind"] == "archive"
        lines = lines_of(self.output / "messages.jsonl")
        assert [(f"{each['agent']}-{each['seq']}", each["body"]) for each in lines] == self.envelopes
        spools = json.loads((self.output / "archive.json").read_bytes())["spools"]
        assert {each["agent"] for each in spools} == {self.first.name, self.second.name}
        return {each["agent"]: each for each in spools}

    def check_archived(self):
        """Check the archive, that the spools have moved, and that the run's rows are gone."""
        spools = self.check_copy()
        for agent in (self.first, self.second):
            assert spools[agent.name]["location"] == str(self.shelf(agent))
            assert self.shelf(agent).is_dir() and not agent.spool.exists()
        assert self.rows() == dict.fromkeys(TABLES, 0)
        assert not list(self.hub.folder.glob(".*partial"))
        with self.hub.database() as db:
            assert drifted_counters(db) == []
            assert not db.execute("SELECT 1 FROM event WHERE run = ?", [self.id]).fetchall()


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
