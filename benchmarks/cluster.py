"""A controller with one run, and nodes that each have an OpenSSH server of their own on loopback."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from runbus.cli.agent.spool_mailbox import SpoolMailbox
from runbus.rules.limits import Limits
from support.hub import Hub, Puppet
from support.sshd import Sshd
from support.waiting import until

from .arrivals import Copy

RUN = "bench"
PATIENCE = 120  # seconds, for any one stage of a measurement


class Cluster:
    def __init__(self, hub: Hub, servers: dict[str, Sshd], raised: dict[str, int]) -> None:
        self.hub = hub
        self.nodes = list(servers)
        self.raised = raised
        self.controller = psutil.Process(hub.process.pid)
        self._servers = servers

    def recipients(self, per_node: int) -> list[Puppet]:
        """Launched agents that leave their mail unread."""
        return [self.hub.puppet(RUN, node) for _ in range(per_node) for node in self.nodes]

    def wait_for(self, state: str, count: int) -> None:
        until(lambda: self.hub.client.run(RUN).deliveries.get(state, 0) >= count, PATIENCE)

    def processes(self) -> dict[str, list[psutil.Process]]:
        """By the part that they play. Agents are left out."""
        parts: dict[str, list[psutil.Process]] = {"controller": [self.controller], "helpers": [], "sshd": []}
        for server in self._servers.values():
            for process in psutil.Process(server._process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if process.name().startswith("sshd"):
                        parts["sshd"].append(process)
                    elif process.parent() in parts["sshd"]:
                        parts["helpers"].append(process)
        return parts


@contextmanager
def cluster(folder: Path, nodes: int, **needs: int) -> Generator[Cluster]:
    """`needs` are limits by name. Only those above the default are raised."""
    raised = {name: need for name, need in needs.items() if need > getattr(Limits(), name)}
    config = "[limits]\n" + "".join(f"{name} = {need}\n" for name, need in raised.items())
    helpers: list[psutil.Process] = []
    with ExitStack() as stack:
        # Helpers end by themselves once their link is gone, and write to the folder until then.
        stack.callback(until, lambda: not any(map(_is_alive, helpers)))
        servers = {f"n{each}": stack.enter_context(Sshd(folder / f"sshd{each}")) for each in range(nodes)}
        hub = stack.enter_context(Hub(folder / "hub", config))
        hub.client.create_run(RUN)
        for name, server in servers.items():
            hub.add_node(name, server)
        running = Cluster(hub, servers, raised)
        helpers += running.processes()["helpers"]
        yield running


def unread(agents: list[Puppet]) -> Iterator[Copy]:
    """What the spools hold, by the agent's tool and not by the controller's word."""
    for agent in agents:
        for message in SpoolMailbox(os.fspath(agent.spool)).inbox():
            yield Copy(message.id, agent.name, message.body["text"])


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
