"""A controller with one run, and nodes that each have an OpenSSH server of their own on loopback."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.client.http import HttpChannel
from runbus.client.joined import join
from runbus.rules.joining import Join, Joined, NewInvite
from runbus.rules.limits import Limits
from support.hub import Hub, Puppet
from support.sshd import Sshd
from support.waiting import until

from .arrivals import Copy
from .injected_latency import DelayingRelay

RUN = "bench"
PATIENCE = 120  # seconds, for any one stage of a measurement
_SFTP = "Subsystem sftp internal-sftp"  # for scp, which one measurement sets beside runbus


class Cluster:
    def __init__(self, hub: Hub, servers: dict[str, Sshd], raised: dict[str, int]) -> None:
        self.hub = hub
        self.nodes = list(servers)
        self.raised = raised
        self.controller = psutil.Process(hub.process.pid)
        self.servers = servers

    def recipients(self, per_node: int) -> list[Puppet]:
        """Launched agents that leave their mail unread."""
        return [self.hub.puppet(RUN, node) for _ in range(per_node) for node in self.nodes]

    def join(self, count: int, run: str = RUN) -> list[Joined]:
        with closing(HttpChannel(self.hub.url)) as channel:
            return [join(channel, Join(self.hub.client.invite(NewInvite(run)).invite)) for _ in range(count)]

    def inboxes(self, agents: list[Joined]) -> Iterator[Copy]:
        """What each of them is shown when it asks for its unread mail."""
        for agent in agents:
            with closing(HttpChannel(self.hub.url, agent.token)) as channel:
                after = 0
                while page := channel.call("GET", f"/v1/inbox?after={after}"):
                    yield from (Copy(each["id"], agent.name, each["body"]["text"]) for each in page)
                    after = page[-1]["position"]

    def restart(self, times: int = 1) -> float:
        """The median of the seconds from starting a killed controller until it is ready."""
        seconds: list[float] = []
        for _ in range(times):
            self.hub.kill()
            began = time.monotonic()
            self.hub.start()
            seconds.append(time.monotonic() - began)
        self.controller = psutil.Process(self.hub.process.pid)
        return median(seconds)

    def ssh_config(self) -> Path:
        """Write what `ssh` needs to log in to each node by its name, and nothing else."""
        config, known = self.hub.folder / "ssh_config", self.hub.folder / "known_hosts"
        known.write_text("".join(f"{name} {server.public_key}\n" for name, server in self.servers.items()))
        config.write_text(
            "".join(
                f"Host {name}\nHostName 127.0.0.1\nPort {server.port}\nHostKeyAlias {name}\n"
                f'IdentityFile "{server.identity}"\nIdentityAgent none\nUserKnownHostsFile "{known}"\n'
                for name, server in self.servers.items()
            )
        )
        return config

    def wait_for(self, state: str, count: int) -> None:
        until(lambda: self.hub.client.run(RUN).deliveries.get(state, 0) >= count, PATIENCE)

    def processes(self) -> dict[str, list[psutil.Process]]:
        """By the part that they play. Agents are left out."""
        parts: dict[str, list[psutil.Process]] = {"controller": [self.controller], "helpers": [], "sshd": []}
        for server in self.servers.values():
            for process in psutil.Process(server._process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if process.name().startswith("sshd"):
                        parts["sshd"].append(process)
                    elif process.parent() in parts["sshd"]:
                        parts["helpers"].append(process)
        return parts


@contextmanager
def cluster(
    folder: Path,
    nodes: int,
    *,
    round_trip: float = 0,
    env: dict[str, str] | None = None,
    exact: dict[str, int] | None = None,
    **needs: int,
) -> Generator[Cluster]:
    """`needs` are limits by name. Only those above the default are raised. Those in `exact` are set.

    `round_trip` delays each node's link, and `env` is added for the controller and the helpers.
    """
    raised = {name: need for name, need in needs.items() if need > getattr(Limits(), name)}
    config = "[limits]\n" + "".join(f"{name} = {need}\n" for name, need in (raised | (exact or {})).items())
    helpers: list[psutil.Process] = []
    with ExitStack() as stack:
        # Helpers end by themselves once their link is gone, and write to the folder until then.
        stack.callback(until, lambda: not any(map(_is_alive, helpers)))
        servers = {
            f"n{n}": stack.enter_context(Sshd(folder / f"sshd{n}", _SFTP, env=env)) for n in range(nodes)
        }
        hub = Hub(folder / "hub", config)
        hub.env |= env or {}
        stack.enter_context(hub)
        hub.client.create_run(RUN)
        for name, server in servers.items():
            way = stack.enter_context(DelayingRelay(server.port, round_trip)) if round_trip else server
            hub.add_node(name, server, target=way.target)
        running = Cluster(hub, servers, raised)
        helpers += running.processes()["helpers"]
        yield running


def room(count: int) -> dict[str, int]:
    """The limits that let so many deliveries stay unread."""
    return dict.fromkeys(("messages", "deliveries", "unresolved", "unresolved_per_recipient"), count)


def unread(agents: list[Puppet]) -> Iterator[Copy]:
    """What the spools hold, by the agent's tool and not by the controller's word."""
    for agent in agents:
        for message in SpoolMailbox(os.fspath(agent.spool)).inbox():
            yield Copy(message.id, agent.name, message.body["text"])


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
