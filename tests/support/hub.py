"""A real controller process in a folder of its own, and launched agents that a test acts for."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.client import Client
from runbus.client.home import socket_path
from runbus.rules.draft import Draft
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch, NewNode, NewToken

from .processes import variables
from .waiting import until

BIN = Path(sys.executable).parent

# It speaks just enough ACP to take prompts, and never ends a turn that says "hang-on".
ACP_AGENT = """
import json, sys
for line in sys.stdin:
    if "id" in (call := json.loads(line)) and "hang-on" not in line:
        result = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)
"""

_REPORT_AND_SLEEP = 'env -0 > "$0.tmp"; [ ! -t 1 ] || echo on-screen; mv "$0.tmp" "$0" && exec sleep 600'

_COUNTED = {
    "tally": "SELECT run, state, count(*) FROM delivery GROUP BY 1, 2",
    "pair": """SELECT d.run, sender, recipient, count(*)
        FROM delivery d JOIN message m ON m.id = d.message GROUP BY 1, 2, 3""",
    "backlog": "SELECT run, recipient, count(*) FROM delivery WHERE NOT resolved GROUP BY 1, 2",
    "tasktally": "SELECT run, state, count(*) FROM task GROUP BY 1, 2",
    "board": "SELECT run, type, count(*) FROM card GROUP BY 1, 2",
}
# Each query finds the counters that differ from the rows that they count.
_DRIFT = (
    """SELECT * FROM hub WHERE (runs, messages, deliveries, unresolved) != (
        (SELECT count(*) FROM run), (SELECT count(*) FROM message),
        (SELECT count(*) FROM delivery), (SELECT count(*) FROM delivery WHERE NOT resolved))""",
    """SELECT * FROM identity WHERE (unresolved, rejects) != (
        (SELECT count(*) FROM delivery WHERE recipient = name AND NOT resolved),
        (SELECT count(*) FROM rejection WHERE agent = name AND NOT cleared))""",
    "SELECT * FROM run WHERE messages != (SELECT count(*) FROM message WHERE message.run = run.id)",
    """SELECT * FROM run WHERE file_bytes != (
        SELECT total(size) FROM blob WHERE sha256 IN (SELECT sha256 FROM attachment WHERE run = run.id))""",
    """SELECT d.* FROM delivery d JOIN message m ON m.id = d.message
        WHERE NOT resolved AND asks != (type = 'question')""",
    *(
        query
        for table, rows in _COUNTED.items()
        for kept in [f"SELECT * FROM {table} WHERE count != 0"]
        for query in (f"{kept} EXCEPT {rows}", f"{rows} EXCEPT {kept}")
    ),
)


def drifted_counters(connection):
    """Return the stored counters that differ from the rows that they count."""
    return [tuple(row) for query in _DRIFT for row in connection.execute(query)]


def note(text, *to, **options):
    """Return a draft of a note to these recipients."""
    return Draft("note", {"text": text}, list(to), **options)


def refused(call, *arguments, **options):
    """Return the `Refusal` that the call must raise."""
    with pytest.raises(Refusal) as caught:
        call(*arguments, **options)
    return caught.value


class Result:
    """A finished command: its `status`, and what it printed as `out` and `err`."""

    def __init__(self, done):
        self.status, self.out, self.err = done.returncode, done.stdout, done.stderr

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def ok(self):
        """The JSON document of a command that must have succeeded."""
        assert self.status == 0, self.out + self.err
        return self.json

    @property
    def code(self):
        """The refusal's code, from a command that must have failed."""
        assert self.status != 0, self.out
        return self.json["error"]["code"]


def run_command(command, env, **options):
    """Run a command to its end with exactly this environment, and return its `Result`."""
    stdin = {} if "input" in options else {"stdin": subprocess.DEVNULL}
    return Result(
        subprocess.run(command, env=env, capture_output=True, text=True, timeout=90, **stdin, **options)
    )


class Puppet:
    """A launched agent whose process only sleeps. The test runs its real `runbus-agent` for it."""

    def __init__(self, name, environment):
        self.name = name
        self.env = environment
        self.spool = Path(environment["RUNBUS_SPOOL"])
        self.mail = SpoolMailbox(str(self.spool))  # the tool's own code, without its start-up time

    def __call__(self, *arguments, **options):
        return run_command(["runbus-agent", *arguments, "--json"], self.env, **options)

    def drop(self, name, content):
        """Put a file in the outbox, as a program other than the tool might."""
        staged = self.spool / "tmp" / name
        staged.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        staged.rename(self.spool / "outbox" / name)

    def files(self, folder):
        """Return the names in one folder of the spool."""
        return sorted(os.listdir(self.spool / folder))

    def processes(self):
        """Return the processes that run with this agent's environment."""
        every = psutil.process_iter(["environ"])
        return [each for each in every if (each.info["environ"] or {}).get("RUNBUS_AGENT") == self.name]


class Hub:
    """A controller process with its own state and HOME under `folder`. `client` is the owner's.

    `with` starts it, and at the end kills it and every agent that it launched.
    """

    def __init__(self, folder, config=""):
        self.folder = Path(folder)
        self.state, self.home = self.folder / "state", self.folder / "home"
        self.home.mkdir(parents=True)
        self.state.mkdir()
        self.configure(config)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
            "SHELL": "/bin/sh",
            "LANG": "C.UTF-8",
            "RUNBUS_STATE_DIR": str(self.state),
        }
        self.prefix = []  # a command to run the controller under
        self.process = None
        self.url = None
        self.client = self.new_client()
        self._launches = 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.client.http.close()
        # Agents outlive the controller. Those of this hub have their spools under its folder.
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("RUNBUS_SPOOL", "").startswith(f"{self.folder}/"):
                    process.kill()

    def configure(self, config):
        """Write config.toml, which the next start reads."""
        (self.state / "config.toml").write_text(config)

    def start(self, *flags):
        """Start the controller and wait until it listens. A restart keeps the port."""
        port = [] if self.url else ["--port", "0"]
        with open(self.folder / "serve.log", "a") as log:
            self.process = subprocess.Popen(
                [*self.prefix, BIN / "runbus", "serve", *port, *flags, "--json"],
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        ready = ""
        for line in self.process.stdout:
            with suppress(ValueError):
                self.url = json.loads(ready := ready + line.decode())["url"]
                return self
        raise AssertionError(ready + self.log())

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()

    def restart(self, config=None):
        self.kill()
        if config is not None:
            self.configure(config)
        return self.start()

    def log(self):
        return (self.folder / "serve.log").read_text()

    def new_client(self):
        """Return another client for the owner, since a client serves one thread."""
        return Client(socket_path(str(self.state)))

    def token(self, name, *scopes):
        return self.client.create_token(NewToken(name, list(scopes))).token

    def operator(self, name, *scopes):
        """Return a client over TCP, with a new token of these scopes."""
        return Client(self.url, self.token(name, *scopes))

    def runbus(self, *arguments, env=None, **options):
        """Run the operator's command against this hub."""
        return run_command([BIN / "runbus", *arguments], self.env | (env or {}), **options)

    def add_node(self, name, sshd, *, target=None, python=sys.executable):
        request = NewNode(
            name,
            target or sshd.target,
            identity=str(sshd.identity),
            fingerprint=sshd.fingerprint,
            node_dir=str(self.folder / f"node-{name}"),
            python=python,
        )
        return self.client.add_node(request)

    def node(self, name):
        return next(node for node in self.client.nodes() if node.name == name)

    def puppet(self, run, node="local", label=None, *, client=None, headless=True, **options):
        """Launch a `Puppet`. `options` are fields of `NewLaunch`."""
        request = partial(NewLaunch, node, label=label, headless=headless, **options)
        return self.puppet_by(lambda command: (client or self.client).launch(run, request(command)).name)

    def puppet_by(self, launch):
        """Return the `Puppet` that `launch` starts. It is given a command, and returns the agent's name."""
        self._launches += 1
        report = self.folder / f"environment-{self._launches}"
        name = launch(["sh", "-c", _REPORT_AND_SLEEP, str(report)])
        return Puppet(name, variables(report))

    @contextmanager
    def checked(self):
        """Fail if the block leaves a traceback in the log, or a counter that differs from its rows."""
        earlier = len(self.log())
        yield self
        assert "Traceback" not in self.log()[earlier:], self.log()[earlier:]
        with self.database() as db:
            assert drifted_counters(db) == []

    def stop_launched(self, run):
        for agent in self.client.agents(run):
            if agent.kind == "launched":
                self.client.stop_agent(agent.name, reject_waiting=True)

    def states(self, run):
        """Return each delivery's state, by message id and recipient."""
        return {(each.message, each.to): each.state for each in self.client.receipts(run)}

    def reaches(self, run, sent, state):
        """Wait until every copy of a message is in this state."""
        until(lambda: {each.state for each in self.client.receipts(run, message=sent.id)} == {state})

    def becomes(self, agent, state):
        """Wait until an agent is in this state, and return its record."""
        until(lambda: self.client.agent(agent).state == state)
        return self.client.agent(agent)

    def node_becomes(self, name, state):
        until(lambda: self.node(name).state == state)

    def texts(self, run):
        return [message.body["text"] for message in self.client.log(run)]

    def history(self, sent):
        """Return every state that a message's first delivery was in."""
        with self.database() as db:
            rows = db.execute(
                "SELECT state FROM event WHERE delivery = ? ORDER BY id", [sent.deliveries[0].id]
            )
            return [state for (state,) in rows]

    def tables(self):
        """Return every stored row, by table."""
        with self.database() as db:
            names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage").fetchall()
            return {name: db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}

    def database(self):
        return closing(sqlite3.connect(self.state / "runbus.db"))

    @contextmanager
    def response(self, method, path, body=None, headers=None, token=None):
        """Make a bare request over TCP, for what the client would never send."""
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=30)) as connection:
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                yield response

    def http(self, *request, **options):
        """Make a bare request, and return its status and JSON document."""
        with self.response(*request, **options) as response:
            return response.status, json.loads(response.read())
