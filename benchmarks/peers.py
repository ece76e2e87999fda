"""The programs that runbus is compared with, as `benchmarks/install` put them in .tools/.

They run only offline: with loopback alone, an empty environment and a fresh HOME.
"""

import json
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from support.offline import is_offline, run_offline
from support.peers import AgentInbox
from support.programs import ROOT

from .arrivals import Void
from .callers import Line, execute
from .load import Flood, notes
from .prose import prose
from .registry import Measurement, Outcome, Trial

_HCOM = ROOT / ".tools/hcom/bin/hcom"
_INSIDE = """
import pathlib, pickle
function, trial = pickle.loads(pathlib.Path("/tmp/call").read_bytes())
pathlib.Path("/tmp/outcome").write_bytes(pickle.dumps(function(trial)))
"""


@cache
def obstacle() -> str | None:
    """Why the peers cannot run here."""
    if not (_HCOM.exists() and AgentInbox.program.exists()):
        return "the peers are not installed; run benchmarks/install"
    try:
        with TemporaryDirectory() as folder:
            return run_offline(["true"], folder, capture_output=True, text=True).stderr or None
    except (pytest.skip.Exception, pytest.fail.Exception) as reason:
        return str(reason)


def beside_peers(function: Measurement, trial: Trial) -> Outcome:
    """Runs the whole comparison offline, where `trial.folder` is /tmp."""
    (trial.folder / "call").write_bytes(pickle.dumps((function, Trial(Path("/tmp"), trial.short, True))))
    done = run_offline([sys.executable, "-c", _INSIDE], trial.folder, capture_output=True, text=True)
    if done.returncode:
        raise Void(done.stderr)
    return pickle.loads((trial.folder / "outcome").read_bytes())


class Inboxes(AgentInbox):
    """An agent-inbox hub with senders and readers. It must hold every message that it was sent."""

    def populate(self, senders: int, readers: int) -> None:
        self.senders = [f"sender{each}" for each in range(senders)]
        self.readers = [f"reader{each}" for each in range(readers)]
        self._sent = 0
        for name in self.senders + self.readers:
            self.join(name)

    def line(self, name: str) -> Line:
        return Line(self.url, {"X-Agent-Name": name})

    def rate(self, count: int, size: int) -> float:
        """Sends a second, from all senders at once."""
        clients = [(f"/actors/{name}/outbox", f"X-Agent-Name: {name}") for name in self.senders]
        documents = [_note(each["body"]["text"], *each["to"]) for each in notes(self.readers, count, size)]
        self._sent += count
        return count / Flood(self.url, clients, documents).run()

    def http_send(self, size: int) -> Callable[[], object]:
        line, path = self.line(self.senders[0]), f"/actors/{self.senders[0]}/outbox"
        return self._counted(lambda: line(path, _note(prose(size), self.readers[0])))

    def command_send(self, size: int) -> Callable[[], object]:
        env, project = {"HOME": str(self.home), "CLAUDECODE": "1"}, self.home / "project"
        (project / ".git").mkdir(parents=True)
        execute([self.program, "join", "typist", "--hub", self.url], env, project)
        send = [self.program, "send", self.readers[0]]
        return self._counted(lambda: execute([*send, prose(size), "-s", "note"], env, project))

    def check(self) -> None:
        held = sum(self.line(name)(f"/actors/{name}/inbox?view=count")["unread"] for name in self.readers)
        if held != self._sent:
            raise Void(f"agent-inbox was sent {self._sent} messages, and holds {held}.")

    def _counted(self, send: Callable[[], object]) -> Callable[[], object]:
        def counted() -> None:
            send()
            self._sent += 1

        return counted


def _note(text: str, to: str) -> dict[str, object]:
    return {"type": "Note", "to": [to], "content": text}


class Hcom:
    """Two hcom agents. It has no server: each command opens its database."""

    def __init__(self, folder: Path) -> None:
        assert is_offline()
        self._home = folder
        # While this file is fresh, hcom does not look for updates.
        (folder / ".hcom/.tmp/flags").mkdir(parents=True)
        (folder / ".hcom/.tmp/flags/update_check").touch()
        for name in ("alice", "bob"):
            self._run("start", "--as", name)

    def send(self, size: int) -> None:
        answer = self._run("send", "@bob", "--name", "alice", "--json", "--", prose(size))
        if json.loads(answer)["delivered_to"] != ["bob"]:
            raise Void(f"hcom did not deliver: {answer}")

    def _run(self, *arguments: str) -> str:
        return execute([_HCOM, *arguments], {"HOME": str(self._home)}, self._home)
