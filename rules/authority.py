"""Who is calling, and what that allows. Authority comes from credentials alone."""

from typing import Literal, Optional, Union

from .frozen import frozen
from .refusal import Refusal
from .roster import OWNER, Kind, Scope

DEFAULT_GRANT_SECONDS = 30 * 24 * 3600
MAX_GRANT_SECONDS = 3650 * 24 * 3600


@frozen
class Caller:
    """Who makes a request. `credential` is a token's id, and `run` the id of an agent's run.

    A missing credential proves nothing: launched agents and peers have none. Only `THE_OWNER` is the owner.
    """

    name: str
    kind: Kind
    scopes: tuple[Scope, ...] = ()
    credential: Optional[str] = None
    run: Optional[str] = None
    is_owner: bool = False
    is_device: bool = False

    @property
    def is_operator(self) -> bool:
        return self.kind == "operator"

    @property
    def viewer(self) -> Optional[str]:
        """The name whose mail this caller may see, or None for an operator, who sees all."""
        return None if self.is_operator else self.name


THE_OWNER = Caller(OWNER, "operator", ("admin",), is_owner=True)


@frozen
class Access:
    """What a route asks of an operator, and which kinds of agent may use it."""

    operators: Union[Scope, Literal["owner"], None]
    agents: tuple[Kind, ...] = ()

    def check(self, caller: Caller) -> None:
        if not caller.is_operator:
            if caller.kind not in self.agents:
                raise Refusal("forbidden", f"A {caller.kind} agent cannot do this.", "Ask an operator.")
        elif self.operators is None:
            raise Refusal("forbidden", "This is for agents.", "Join with `runbus-agent join`.")
        elif self.operators == "owner":
            if not caller.is_owner:
                remedy = "Run it from the controller's own account, without RUNBUS_URL or a token."
                raise Refusal("forbidden", "Only the owner can do this.", remedy)
        elif self.operators != "observe" and not {"admin", self.operators} & set(caller.scopes):
            remedy = f"Ask for a token from `runbus token create {caller.name} --scope {self.operators}`."
            raise Refusal("forbidden", f"This needs the `{self.operators}` scope.", remedy)


def operator_token(caller: Caller) -> Optional[str]:
    """Return the token id to store with a grant, invite or session. None is stored for the owner alone."""
    if not (caller.is_owner or (caller.is_operator and caller.credential)):
        raise Refusal("forbidden", "This takes an operator's token.", "Ask an operator.")
    return caller.credential


def grant_problem(agent: str, who: str, expires: str, revoked: Optional[str], now: str) -> Optional[Refusal]:
    """Return why a grant no longer holds, if so. `who` is how a sentence names the agent."""
    remedy = f"An operator can renew it with `runbus agent regrant {agent}`."
    if revoked:
        cause = f"{who} can send no mail: the token behind its grant was revoked at {revoked}."
        return Refusal("grant-revoked", cause, remedy)
    if expires <= now:
        return Refusal("grant-expired", f"{who} can send no mail: its grant expired at {expires}.", remedy)
    return None
