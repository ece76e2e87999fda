"""The operator's calls for tokens, sign-ins and invites."""

from typing import Optional

from ...rules.joining import Invite, NewInvite
from ...rules.records import (
    Token,
)
from ...rules.requests import (
    NewToken,
)
from ...rules.shapes import load
from ...rules.signins import NewSignIn, SignIn
from ..mail import route
from .calls import Calls


class AccessCalls(Calls):
    def create_token(self, request: NewToken) -> Token:
        return load(Token, self._post("tokens", body=request))

    def sign_in(self, request: Optional[NewSignIn] = None) -> SignIn:
        """Make a single-use code for the web console."""
        return load(SignIn, self._post("signins", body=request or NewSignIn()))

    def tokens(self) -> list[Token]:
        return load(list[Token], self._get("tokens"))

    def revoke_token(self, token: str) -> list[Token]:
        """Revoke a token by its id, or all of an operator's by name."""
        return load(list[Token], self.channel.call("DELETE", route("tokens", token)))

    def invite(self, request: Optional[NewInvite] = None) -> Invite:
        return load(Invite, self._post("invites", body=request or NewInvite()))

    def invites(self) -> list[Invite]:
        """List the invites that have not expired."""
        return load(list[Invite], self._get("invites"))

    def revoke_invite(self, invite: str) -> Invite:
        return load(Invite, self.channel.call("DELETE", route("invites", invite)))
