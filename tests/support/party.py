"""A run of a test's own, and agents that join it over TCP."""

import secrets

from runbus.client.http import HttpChannel
from runbus.client.joined import JoinedClient, join
from runbus.rules.joining import Join, NewInvite
from runbus.rules.wakes import Binding


class Member(JoinedClient):
    """A joined agent's Python client, with its `name` and `token`."""

    def __init__(self, url, joined):
        super().__init__(HttpChannel(url, joined.token))
        self.name, self.token, self.joined = joined.name, joined.token, joined


class Party:
    """A new run on a hub, whose agents are Python clients."""

    def __init__(self, hub, *, wake=False, **options):
        self.hub = hub
        self.run = hub.client.create_run(f"party-{secrets.token_hex(4)}", wake=wake, **options).name

    def invite(self, **options):
        return self.hub.client.invite(NewInvite(self.run, **options))

    def enter(self, code, *, key=None, **fields):
        """Join with this invite code, and return the member."""
        return Member(self.hub.url, join(HttpChannel(self.hub.url), Join(code, **fields), key=key))

    def join(self, label=None, **fields):
        """Join with a new invite, and return the member."""
        return self.enter(self.invite().invite, label=label, **fields)

    def wakeable(self, label=None):
        """Return a new member whose adapter is bound to the session `s1`."""
        member = self.join(label)
        member.bind(Binding("s1", "idle"))
        return member

    def receipt(self, sent):
        """Return the receipt of a message with one recipient."""
        (only,) = self.hub.client.receipts(self.run, message=sent.id)
        return only
