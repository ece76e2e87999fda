"""The paths in a node's folder, `<node dir>/<hub>/<node>/`, which the code calls `home`."""

import os
from typing import Literal, Optional

from ..rules.names import check_name, no_such_message, split_id
from .disk import entries, exists

Place = Literal["node-stored", "tool-read", "uncertain", "cancelled"]
Outcome = Literal["session-included", "failed", "adapter-submitted"]
OUTCOMES: tuple[Outcome, ...] = ("session-included", "failed", "adapter-submitted")

# The folder of the code that runs, `<node dir>/helper/<version>`.
RUNNING = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
VERSION = os.path.basename(RUNNING)

# An agent's API calls are small, so a larger file in requests/ is dropped.
MAX_CALL_BYTES = 32 * 1024


def host_name() -> str:
    return os.uname().nodename


def staging_root(home: str) -> str:
    return f"{home}/staging"


def _checked(message: str) -> str:
    if split_id(message) is None:
        raise no_such_message(message)
    return message


class Spool:
    """The paths of one agent's mail. docs/spool.md describes each."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.agent = os.path.basename(path)
        self.home = os.path.dirname(os.path.dirname(path))
        self.record = f"{path}/launch.json"
        self.waiting = f"{path}/waiting"
        self.paused = f"{path}/paused"
        self.wait_interrupt = f"{path}/knock"
        self.doorbell = f"{path}/doorbell"
        self.stamp = f"{path}/stamp"
        self.inbox, self.receipts, self.kept = f"{path}/inbox", f"{path}/receipts", f"{path}/kept"
        self.outbox, self.sent, self.rejected = f"{path}/outbox", f"{path}/sent", f"{path}/rejected"
        self.requests, self.answers = f"{path}/requests", f"{path}/answers"
        self.tmp, self.bells, self.direct = f"{path}/tmp", f"{path}/bells", f"{path}/direct"
        self.outgoing = f"{path}/outgoing"
        self.folders = [self.inbox, self.receipts, self.kept, self.tmp, self.outbox, self.sent, self.rejected]
        self.folders += [self.requests, self.answers, self.bells, self.direct, self.outgoing]

    @classmethod
    def of(cls, home: str, agent: str) -> "Spool":
        return cls(f"{home}/spools/{check_name(agent, 'an agent')}")

    def unread(self, message: str) -> str:
        return f"{self.inbox}/{_checked(message)}.json"

    def receipt(self, message: str, state: str) -> str:
        return f"{self.receipts}/{message}.{state}"

    def history(self, message: str, state: str) -> str:
        return f"{self.kept}/{message}.{state}"

    def wake(self, message: str) -> str:
        return f"{self.direct}/{message}"

    def find(self, message: str) -> Optional[tuple[Place, str]]:
        """Return a delivery's place and file. It looks in the order that files move, so it misses none."""
        unread = self.unread(message)
        return ("node-stored", unread) if exists(unread) else self.find_taken(message)

    def find_taken(self, message: str) -> Optional[tuple[Place, str]]:
        """Like `find`, but only for a delivery that has been read, claimed or cancelled."""
        places: tuple[tuple[Place, str], ...] = (
            ("tool-read", self.receipt(message, "tool-read")),
            ("tool-read", self.history(message, "tool-read")),
            ("uncertain", self.receipt(message, "uncertain")),
            ("uncertain", self.history(message, "uncertain")),
            ("cancelled", self.history(message, "cancelled")),
        )
        return next((place for place in places if exists(place[1])), None)

    def outcome(self, message: str) -> Optional[tuple[Outcome, str]]:
        """Return the furthest receipt of mail that was claimed for submission, and its file."""
        for state in OUTCOMES:
            for path in (self.receipt(message, state), self.history(message, state)):
                if exists(path):
                    return state, path
        return None

    def seen(self, message: str) -> str:
        """Return the path of the marker for claimed mail that the tool has read. It has no receipt."""
        return self.history(message, "seen")

    def missed(self, message: str) -> str:
        """Return the path of the marker for submitted mail that the runtime went idle without showing."""
        return self.history(message, "missed")

    def unseen_claim(self, message: str) -> Optional[str]:
        """Return the file of claimed mail, if neither the runtime nor the tool is known to have shown it."""
        found = self.find(message)
        if not found or found[0] != "uncertain" or exists(self.seen(message)):
            return None
        outcome = self.outcome(message)
        is_missed = outcome and outcome[0] == "adapter-submitted" and exists(self.missed(message))
        return found[1] if is_missed or not outcome else None

    def item(self, item: str) -> str:
        return f"{self.outbox}/{item}.json"

    def blob(self, item: str, sha256: str) -> str:
        """Return the path of an outbox item's own copy of a file. It is put there before the item."""
        return f"{self.outgoing}/{item}.{sha256}"

    def result(self, item: str) -> str:
        return f"{self.sent}/{item}.result"

    def refusal(self, item: str) -> str:
        return f"{self.rejected}/refusal-{item}.json"

    def is_sealed(self) -> bool:
        """Return whether a stop has removed tmp/. Every send is staged there, so no more can be made."""
        return not exists(self.tmp)


class _Own:
    """The path of something in a launch's `own` folder."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, launch: "LaunchFolder", _kind: object = None) -> str:
        return f"{launch.own}/{self._name}"


class LaunchFolder:
    """The paths of one agent's process state, outside the spool so that no sandbox or archive includes it."""

    session = _Own("session")
    scratch = _Own("scratch")
    temporary_bin = _Own("temporary-bin")
    temporary = _Own("temporary")
    screen = _Own("screen")
    older_log = _Own("log.1")
    log = _Own("log")
    bin = _Own("bin")
    since = _Own("since")
    checkout_ready = _Own("checkout-ready")

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.path = f"{spool.home}/launches/{spool.agent}"
        self.attempts = f"{self.path}/attempts"
        self.jobs = f"{self.path}/jobs"
        self.record = f"{self.path}/launch.json"
        self.env = f"{self.path}/env.json"
        self.local_env = f"{self.path}/local-env.json"
        self.stopped = f"{self.path}/stopped"
        self.parked = f"{self.path}/parked"  # the number of the last attempt that was parked
        self.checkout_plan = f"{self.path}/checkout-plan.json"
        self.reports = f"{self.path}/reports"
        self.received = f"{self.path}/received"
        self.rung = f"{self.path}/rung"
        self.arriving = f"{self.path}/arriving"
        self.container_own = f"{self.path}/own"
        self.container_home = f"{self.path}/home"

    @property
    def own(self) -> str:
        """Return the folder that the runner and the tool write in. A container cannot write in `path`."""
        return self.container_own if os.path.isdir(self.container_own) else self.path

    def files_of(self, message: str) -> str:
        """Return the folder of a message's attachments. A sandboxed agent can plant no link here."""
        return f"{self.received}/{_checked(message)}"

    def arriving_for(self, message: str) -> str:
        return f"{self.arriving}/{_checked(message)}"

    def controls(self, attempt: int) -> str:
        return f"{self.attempts}/{attempt}.controls"


def launches_in(home: str) -> list[LaunchFolder]:
    agents = sorted(entries(f"{home}/launches", missing_ok=True))
    return [LaunchFolder(Spool(f"{home}/spools/{agent}")) for agent in agents]
