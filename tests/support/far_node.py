"""Fixtures for a node behind real OpenSSH, on a link that a test can break."""

from contextlib import contextmanager

import pytest

from .hub import note
from .sshd import Relay, Sshd
from .waiting import until


class FarNode:
    """A node behind real OpenSSH, and a relay that can break the link to it."""

    def __init__(self, hub, name, sshd, relay):
        self.hub, self.name, self.sshd, self.relay = hub, name, sshd, relay
        hub.add_node(name, sshd, target=relay.target)

    def unplug(self):
        """Cut the link and refuse new ones, until the hub sees the node as unreachable."""
        self.relay.refusing = True
        self.relay.cut()
        self.hub.node_becomes(self.name, "unreachable")

    def plug_in(self):
        """Allow connections again, and wait until the controller has reconnected by itself."""
        self.relay.refusing = False
        self.hub.node_becomes(self.name, "connected")

    def strand(self, run, agent, direction):
        """Send a message whose exchange loses its request ("up") or its reply ("down")."""
        while True:
            lost = self.relay.lost[direction]
            self.relay.freeze(direction)
            sent = self.hub.client.send(note("stranded", agent.name), run)
            until(lambda lost=lost: self.relay.lost[direction] > lost)
            if self.hub.states(run)[sent.id, agent.name] == "host-uncertain":
                return sent
            # The relay caught an earlier exchange instead.
            self.relay.cut()
            self.hub.reaches(run, sent, "node-stored")
            agent.mail.read(sent.id)
            self.hub.reaches(run, sent, "tool-read")


@contextmanager
def far_node(hub, name, folder):
    with Sshd(folder / "sshd") as sshd, Relay(sshd.port) as relay:
        yield FarNode(hub, name, sshd, relay)


@pytest.fixture
def far(hub, tmp_path):
    """A `FarNode` of the test's own `hub`."""
    with far_node(hub, "far", tmp_path) as node:
        yield node


@pytest.fixture
def node(shared, room, tmp_path):
    """A `FarNode` of the `shared` controller."""
    with far_node(shared, f"for-{room}", tmp_path) as node:
        yield node
        node.relay.refusing = False
        for agent in shared.client.agents(room):
            shared.client.stop_agent(agent.name, reject_waiting=True)
            shared.becomes(agent.name, "stopped")
        shared.client.remove_node(node.name)
