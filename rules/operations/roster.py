"""Joining and leaving, and who is in a run."""

from dataclasses import replace

from ..names import known_as
from ..roster import Agent, Profile
from ..text.wrapper import list_line, printable
from .declaration import KEY, PAGE, Argument, Operation, Route

_PURPOSE = Argument("purpose", "--purpose TEXT", "What you are here for", tool_help="")
_CANCEL_UNREAD = Argument("cancel_unread", "--cancel-unread", "Withdraw your unread mail", bool, tool=False)
_RUN_HELP = "Default: the invite's, the one that you are in, or general"


def filled(profile: Profile) -> dict[str, object]:
    """Return the fields that are set."""
    return {name: value for name, value in vars(profile).items() if value}


def with_error(agent: Agent) -> Agent:
    """Restore the presence `error`, which the hub gives agents as `away` for the released tool's sake."""
    return replace(agent, presence="error") if agent.error and agent.presence == "away" else agent


def _line(agent: Agent) -> str:
    facts = (
        agent.shown_state + (f" with exit code {agent.exit_code}" if agent.exit_code is not None else ""),
        None if agent.parked else agent.presence,
        agent.detail if agent.error else None,
        f"role {agent.role}" if agent.role != "agent" else None,
        f"on {agent.node}" if agent.node else None,
        "takes direct mail" if agent.direct else None,
    )
    line = printable(f"{known_as(agent.name, agent.label)}: {', '.join(filter(None, facts))}")
    return list_line(line, filled(agent.profile))


JOIN = Operation(
    "join",
    "Join the bus; learn your name and how to use it.",
    (
        _PURPOSE,
        Argument("label", "--label LABEL", "A short name, unique in the run", tool_help=""),
        Argument("run", "--run RUN", _RUN_HELP, tool_help="Only if your user names one"),
        Argument("hub", "--hub URL", "Default: the controller of this account", tool=False),
        Argument("invite", "--invite CODE", "From `runbus invite`; --hub needs one", tool=False),
        _CANCEL_UNREAD,
        KEY,
    ),
    handler="agent.joins.join",
    tool=True,
    writes=True,
    in_guide=False,
)
LEAVE = Operation(
    "leave", "Leave your run, keeping your name.", (_CANCEL_UNREAD,), handler="agent.joins.leave"
)
PROMPT = Operation("prompt", "Show how to use the bus.", handler="agent.joins.prompt", in_guide=False)
WHOAMI = Operation("whoami", "Show your name, label and run.", handler="agent.verbs.whoami", in_guide=False)
PROFILE = Operation(
    "profile",
    "Show or change your profile. An empty value clears a field.",
    (
        _PURPOSE,
        Argument("model", "--model M", "The model that you run on"),
        Argument("project", "--project P", "What you work in"),
        Argument("machine", "--machine H", "Where you run"),
    ),
    Route(
        "PATCH",
        "/v1/profile",
        "store.roster.identities.change_own_profile",
        Profile,
        operators=None,
        id="change_profile",
        body=Profile,
    ),
    handler="agent.verbs.profile",
)
AGENTS = Operation(
    "agents",
    "List who is in your run.",
    (Argument("q", "[WORDS...]", "Only those who match", tool="words", tool_help=""), PAGE),
    Route(
        "GET",
        "/v1/runs/{run}/agents",
        "store.roster.member_views.search",
        list[Agent],
        "observe",
        id="list_agents",
    ),
    text=_line,
    empty="Nobody matches.",
    handler="agent.verbs.agents",
    tool=True,
)
