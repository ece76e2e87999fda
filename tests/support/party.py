"""A run of a test's own, and agents that join it over TCP."""

import secrets

from runbus.client.http import HttpChannel
from runbus.client.joined import JoinedClient, join
from runbus.rules.joining import Join, NewInvite
from runbus.rules.wakes import Binding


class Member(JoinedClient):
    def __init__(self, url, joined):
        super().__init__(HttpChannel(url, joined.token))
        self.name, self.token, self.joined = joined.name, joined.token, joined


class Party:
    def __init__(self, hub, *, wake=False):
        self.hub = hub
        self.run = hub.client.create_run(f"party-{secrets.token_hex(4)}", wake=wake).name

    def invite(self, **options):
        return self.hub.client.invite(NewInvite(self.run, **options))

    def enter(self, code, *, key=None, **fields):
        return Member(self.hub.url, join(HttpChannel(self.hub.url), Join(code, **fields), key=key))

    def join(self, label=None, **fields):
        return self.enter(self.invite().invite, label=label, **fields)

    def wakeable(self, label=None):
        """A member whose adapter is bound to the session `s1`."""
        member = self.join(label)
        member.bind(Binding("s1", "idle"))
        return member

    def receipt(self, sent):
        (only,) = self.hub.client.receipts(self.run, message=sent.id)
        return only
