"""Passes on to the helper's FIFO the notifications of agents that cannot reach it.

One thread looks for the rings of all jobs, while any job lives. A container has a thread of its own, which
waits on a FIFO in its spool: given the helper's, it could read other agents' notifications.
"""

import os
import threading
import time
from contextlib import suppress
from functools import cache

from ..rules.link.launches import LaunchRecord
from . import rings
from .fence import Fence
from .layout import LaunchFolder, Spool
from .notify_fifo import NotifyFifo, notify

_LOOK_SECONDS = 0.05
_REST_SECONDS = 0.005  # after each of a container's notifications, so that it cannot fill the helper's FIFO
_UPKEEP_SECONDS = 10


class Relays:
    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._lock = threading.Lock()
        self._jobs: set[str] = set()
        self._containers: set[str] = set()
        self._is_looking = False

    def prepare(self, launch: LaunchFolder, record: LaunchRecord) -> None:
        """Make what an agent needs to reach the helper, before it starts."""
        if record.sbatch is not None:
            rings.make_folders(launch)
        if record.sbatch is not None or record.container is not None:
            self.follow(launch.spool, True)

    def follow(self, spool: Spool, may_run: bool) -> None:
        """Take note of whether an agent's job or container may be running."""
        with self._lock:
            if not may_run:
                self._jobs.discard(spool.agent)
            elif spool.agent in self._jobs or spool.agent in self._containers:
                return
            elif rings.is_used_by(spool):
                self._jobs.add(spool.agent)
                if not self._is_looking:
                    threading.Thread(target=self._look_for_rings, daemon=True).start()
                self._is_looking = True
            else:
                with suppress(OSError):  # on a full disk, the next exchange tries again
                    threading.Thread(target=self._relay, args=[spool, self._hang(spool)], daemon=True).start()
                    self._containers.add(spool.agent)

    def _look_for_rings(self) -> None:
        while True:
            with suppress(OSError):
                for agent in self._jobs.intersection(rings.take(self._fence.home)):
                    rings.refresh(spool := Spool.of(self._fence.home, agent))
                    self._pass_on(spool)
            time.sleep(_LOOK_SECONDS)
            with self._lock:
                if not self._jobs:
                    self._is_looking = False
                    return

    def _hang(self, spool: Spool) -> NotifyFifo:
        """Put a new FIFO in the spool. It is opened outside, where the agent cannot swap it for a link."""
        doorbell = NotifyFifo(staged := f"{self._fence.staging}/{spool.agent}.doorbell")
        try:
            os.rename(staged, spool.doorbell)
        except OSError:
            doorbell.close()
            raise
        return doorbell

    def _relay(self, spool: Spool, doorbell: NotifyFifo) -> None:
        with suppress(OSError):
            while not spool.is_sealed():
                if doorbell.wait(_UPKEEP_SECONDS):
                    self._pass_on(spool)
                    time.sleep(_REST_SECONDS)
                elif not notify(spool.doorbell):  # removed, or a copy
                    doorbell, former = self._hang(spool), doorbell
                    former.close()
        doorbell.close()
        with self._lock:
            self._containers.discard(spool.agent)

    def _pass_on(self, spool: Spool) -> None:
        notify(self._fence.fifo, f"{spool.agent}\n".encode())


@cache
def relays_of(fence: Fence) -> Relays:
    """Return the helper's one set of relays."""
    return Relays(fence)
