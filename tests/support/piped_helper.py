"""A node's helper as a real process, driven over its pipes the way the controller drives it."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import get_args

from runbus.node.launch.shim import python_command
from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.link import wire
from runbus.rules.link.greeting import Hello
from runbus.rules.link.launches import LaunchRecord, Start, Stop
from runbus.rules.mail import Delivery, Message, Rejection, Sent
from runbus.rules.refusal import Refusal
from runbus.rules.shapes import encode, load, parse

from .programs import need
from .waiting import until

PATH = "/usr/local/bin:/usr/bin:/bin"


class Helper:
    """One helper process of a `Node`, which has answered Hello with `facts`."""

    def __init__(self, node, prefix=()):
        command = [*prefix, node.python, *python_command("node.helper", str(node.folder))[1:]]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=node.env, umask=0o027
        )
        self._ids = count()
        self._open = {}
        threading.Thread(target=self._read, daemon=True).start()
        self.facts = self.call(Hello("hub", "node"))

    def begin(self, op):
        """Send a request, and return a future for its result."""
        number, future = next(self._ids), Future()
        self._open[number] = (get_args(type(op).__orig_bases__[0])[0], future)
        self.process.stdin.write(encode({"id": number, "op": type(op).__name__, "args": op}) + b"\n")
        self.process.stdin.flush()
        return future

    def call(self, op):
        return self.begin(op).result(60)

    def exchange(self, agent="ada", **parts):
        return self.call(wire.Exchange(agent, **parts))

    def exited(self, agent="ada"):
        """Wait until an agent's process has exited, and return the report of it."""
        until(lambda: self.exchange(agent).process.state == "exited")
        return self.exchange(agent).process

    def close(self):
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        return self.process.wait(30)

    def _read(self):
        with self.process.stdout as frames:
            for line in frames:
                frame = parse(line)
                kind, future = self._open.pop(frame["id"])
                if "error" in frame:
                    future.set_exception(Refusal(frame["error"]["code"], frame["error"]["message"]))
                else:
                    future.set_result(load(kind, frame["result"]))
        for _, future in list(self._open.values()):
            future.set_exception(EOFError("the helper exited"))


class Node:
    """A node's folder and a fresh home. The folder's name would trip careless quoting."""

    def __init__(self, root, python):
        self.python = python
        self.home = root / "home"
        self.home.mkdir()
        self.folder = root / "node's #{pid} é;"
        self.env = {"HOME": str(self.home), "PATH": PATH, "SHELL": "/bin/sh", "TMUX_TMPDIR": str(root)}
        self.helpers = []
        self.records = {}

    def connect(self, prefix=()):
        """Start another helper, under the command `prefix` if one is given."""
        self.helpers.append(Helper(self, prefix))
        return self.helpers[-1]

    def record(self, *command, agent="ada", headless=True, env=()):
        """Return a launch record for this command, and remember to stop its agent at the end."""
        self.records[agent] = LaunchRecord(
            agent, "lead", "fix", "r1", "node", [*command], str(self.home), PATH, headless, "generic", [*env]
        )
        return self.records[agent]

    def spool(self, agent="ada"):
        return Spool.of(f"{self.folder}/hub/node", agent)

    def launch(self, agent="ada"):
        return LaunchFolder(self.spool(agent))

    def start_idle(self, helper, agent="ada"):
        """Launch an agent that only sleeps, so that the test can act for it. Return its spool."""
        helper.call(Start(self.record("sleep", "600", agent=agent), 1))
        helper.exchange(agent)
        return self.spool(agent)

    def tool(self, *arguments, agent="ada", prefix=(), **options):
        """Start the agent's own `runbus-agent`, and return the process."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*prefix, f"{self.launch(agent).bin}/runbus-agent", *arguments]
        return subprocess.Popen(command, env=self.env, **pipes, **options)

    def ask(self, *arguments, **options):
        """Run the agent's own `runbus-agent --json`, and return its exit status and document."""
        return finish(self.tool(*arguments, "--json", **options))


def finish(tool, stdin=None):
    """Wait for a command, and return its exit status and JSON document."""
    output, errors = tool.communicate(stdin, timeout=60)
    assert output, errors
    return tool.returncode, json.loads(output)


@contextmanager
def running_node(root, python=sys.executable):
    """Yield a `Node`, and at the end stop its agents and helpers."""
    node = Node(root, python)
    try:
        yield node
    finally:
        last = node.connect()
        for record in node.records.values():
            with suppress(Refusal):
                last.call(Stop(record))
        for helper in node.helpers:
            helper.close()


def message(seq, text="hello", agent="bob", label=None, subject=None):
    """Return a note to the agent `ada`."""
    facts = (agent, seq, "2030-01-01T00:00:00+00:00", "note", {"text": text}, ["ada"], [], subject, None)
    return Message(f"{agent}-{seq}", "fix", "r1", *facts, label, None, seq, seq)


def sent(item, seq=1):
    """Return the controller's verdict that admits an outbox item."""
    return wire.Verdict(item.id, item.digest, sent=Sent(f"ada-{seq}", [Delivery(7, "bob", "host-stored")]))


def rejected(item, code="invalid"):
    """Return the controller's verdict that rejects an outbox item."""
    rejection = Rejection(item.id, None, item.digest, code, "No.", "2030-01-01T00:00:00+00:00")
    return wire.Verdict(item.id, item.digest, rejection=rejection)


def as_plain_user():
    """Return a command prefix under which file permissions hold, even for root."""
    if os.getuid():
        return []
    powers = "-dac_override,-dac_read_search"
    return [need("setpriv"), f"--bounding-set={powers}", f"--inh-caps={powers}"]


def drop(folder, name, data):
    """Put a file in a spool's folder in one step, as a tool would."""
    staged = Path(folder, ".staged")
    staged.write_bytes(data)
    os.rename(staged, Path(folder, name))
