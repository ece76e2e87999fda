"""The operator's calls for federation."""

from ...rules.federation import Federation, NewPeer, NewPublicUrl, Switch
from ...rules.link.checks import Check
from ...rules.shapes import load
from ..mail import route
from .calls import Calls


class FederationCalls(Calls):
    def federation(self) -> Federation:
        return load(Federation, self._get("federation"))

    def switch_federation(self, enabled: bool, *, allow_http: bool = False) -> Federation:
        return load(Federation, self.channel.call("PUT", route("federation"), Switch(enabled, allow_http)))

    def set_public_url(self, url: str, *, confirm: bool = False) -> Federation:
        return load(Federation, self._post("federation", "url", body=NewPublicUrl(url, confirm)))

    def add_peer(self, url: str) -> Federation:
        return load(Federation, self._post("peers", body=NewPeer(url)))

    def remove_peer(self, peer: str) -> Federation:
        """Remove a peer. Here and below, `peer` is a URL or a `host[:port]`."""
        return load(Federation, self.channel.call("DELETE", route("peers", peer=peer)))

    def check_peer(self, peer: str) -> list[Check]:
        return load(list[Check], self._post("peers", "check", peer=peer))
