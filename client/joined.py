"""The client of an agent that joins by itself."""

from typing import Optional

from ..rules.draft import request_key
from ..rules.joining import Join, Joined, Leave
from ..rules.mail import Receipt
from ..rules.roster import Agent, Whoami
from ..rules.shapes import load
from ..rules.wakes import Binding, Due, Submitted, TurnChange
from .channel import Channel
from .mail import MailClient, route


def join(channel: Channel, request: Join, *, key: Optional[str] = None) -> Joined:
    """Join over a channel with no token. If the reply is lost, joining again with the same `key` gets it."""
    return load(Joined, channel.call("POST", route("join"), request, key=request_key(key)))


class JoinedClient(MailClient):
    def leave(self, *, cancel_unread: bool = False) -> Whoami:
        """Leave the run. The name and token stay good for joining another run."""
        return load(Whoami, self.channel.call("POST", route("leave"), Leave(cancel_unread)))

    def bind(self, binding: Binding) -> Agent:
        """Say that this agent can be woken. After two minutes with no call, it shows as `away`."""
        return load(Agent, self.channel.call("PUT", route("adapter"), binding))

    def due(self, *, wait: float = 0) -> Due:
        """Return the deliveries to submit or prove. With `wait`, the call is held until there is a `next`."""
        return load(Due, self.channel.call("GET", route("adapter", wait=wait), wait=wait))

    def report_turns(self, changes: list[TurnChange]) -> None:
        """Say that this agent's turns began or ended."""
        self.channel.call("POST", route("adapter", "turns"), changes)

    def submitted(self, delivery: int, report: Submitted) -> Receipt:
        return load(Receipt, self.channel.call("POST", route("adapter", "deliveries", delivery), report))
