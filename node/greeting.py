"""The helper's side of the handshake on a new connection. A refused controller has changed nothing."""

import os
import time
from contextlib import suppress

from ..rules.link.greeting import Hello, Recall, Recalled, Runner
from ..rules.names import check_name
from ..rules.refusal import Refusal
from .disk import entries, exists, make_folder, publish, read_text, remove
from .fence import CHALLENGE, Fence
from .launch.process_table import listing
from .layout import launches_in, staging_root
from .marks import Marker, marks_in
from .notify_fifo import notify

# How long a helper whose connection is half open holds up the next start of its controller.
_CHALLENGE_SECONDS = 5
_LOOKS_A_SECOND = 20


def recall(node_dir: str, op: Recall) -> Recalled:
    """Report the node's marks and running runners, so that the hub can check that it is not behind."""
    home = home_of(node_dir, op.hub, op.node)
    refuse_a_copy(home, op.node)
    return Recalled(marks_in(home), runners_in(home), read_text(adopter_path(home)))


def runners_in(home: str) -> list[Runner]:
    return [
        Runner(runs[0].agent, runs[1], entry.pid)
        for entry in listing()
        if (runs := entry.runs()) and runs[0].home == home
    ]


def adopter_path(home: str) -> str:
    return f"{home}/adopter"


def take_over(node_dir: str, op: Hello) -> tuple[Fence, Marker]:
    """Move the node's mark to this controller, and fence out every earlier helper."""
    home = home_of(node_dir, op.hub, op.node)
    if not op.adopt and any(mark.start != op.start for mark in marks_in(home)) and is_in_use(home):
        raise Refusal(
            "diverged",
            "Another controller, on a copy of the same state, is connected to it. This one sends it nothing.",
            f"Stop one of the two. If this one stays, run `runbus node login {op.node}`, "
            f"or `runbus node adopt {op.node}` if the other has done work since the copy.",
        )
    marker = Marker(home, op.start)
    if op.adopt:  # first, so that the former hub cannot adopt it back even if this is cut short
        make_folder(home)
        publish(home, adopter_path(home), op.start.encode())
    marker.take(None if op.adopt else op.accepted)
    fence = Fence(home)
    if read_text(f"{home}/origin") != home:
        with suppress(OSError):  # on a full disk, the next connection does it
            publish(fence.staging, f"{home}/origin", os.fsencode(home))
    return fence, marker


def home_of(node_dir: str, hub: str, node: str) -> str:
    return f"{node_dir}/{check_name(hub, 'a hub')}/{check_name(node, 'a node')}"


def refuse_a_copy(home: str, node: str) -> None:
    """Refuse a copied folder with unstopped agents. Copying a hub copies `local`, but not its processes."""
    origin = read_text(f"{home}/origin") or ""  # where the folder was when a helper last worked in it
    if not os.path.isdir(origin) or os.path.samefile(origin, home):
        return
    if not all(exists(launch.stopped) for launch in launches_in(home)):
        raise Refusal(
            "diverged",
            f"Its folder is a copy of {origin}, which its agents belong to. This hub leaves them alone.",
            "Use the original state. To give the original up, rename the original state folder, "
            f"run `runbus node login {node}`, and stop those agents from this hub.",
        )


def is_in_use(home: str) -> bool:
    """Return whether another helper runs here whose controller still answers it."""
    root = staging_root(home)
    return any(_meets_challenge(f"{root}/{helper}") for helper in entries(root, missing_ok=True))


def _meets_challenge(staging: str) -> bool:
    """Leave a file that the other helper removes after a round trip with its controller, and wait."""
    name, fifo = f"{CHALLENGE}{os.urandom(8).hex()}", f"{staging}/bell"
    path = f"{staging}/{name}"
    if not notify(fifo):
        return False
    with suppress(OSError):  # the helper was fenced out, or the disk is full: the marks alone decide
        os.close(os.open(path, os.O_CREAT, 0o600))
        notify(fifo, f"{name}\n".encode())
        for _ in range(_CHALLENGE_SECONDS * _LOOKS_A_SECOND):
            time.sleep(1 / _LOOKS_A_SECOND)
            met = not exists(path)
            if not notify(fifo):
                break
            if met:
                return True
        remove(path)
    return False
