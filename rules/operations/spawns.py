"""Spawning agents from a run's templates, and stopping or interrupting them."""

from ..names import known_as
from ..records import Interrupted
from ..text.phrases import being
from ..work.templates import Spawned
from .declaration import Argument, Operation, Route

_AGENT = Argument("agent", "AGENT", "The name or label of an agent that you spawned")


def _state(agent: Spawned) -> str:
    return f"{known_as(agent.name, agent.label)} on {agent.node} {being(agent.state)}."


def _spawned(agent: Spawned) -> str:
    return f"{_state(agent)} You get a notice if it fails to start, or ends."


def _interrupted(result: Interrupted) -> str:
    return result.message


SPAWN = Operation(
    "spawn",
    "Start an agent from a template, with you as its lead.",
    (
        Argument("template", "TEMPLATE", "One that you may launch"),
        Argument("label", "--label LABEL", "What to call it"),
        Argument("prompt", "--prompt TEXT|-", "Its first prompt, which spends a wake"),
    ),
    Route("POST", "/v1/spawns", "", Spawned, None, ("launched",)),
    text=_spawned,
    tool="agent",
    needs="may_launch",
)
STOP = Operation(
    "stop",
    "End an agent that you spawned, for good.",
    (_AGENT,),
    Route("POST", "/v1/spawns/{agent}/stop", "", Spawned, None, ("launched",)),
    text=_state,
    destructive=True,
    tool="agent",
    needs="may_launch",
)
INTERRUPT = Operation(
    "interrupt",
    "End the running turn of an agent that you spawned.",
    (_AGENT,),
    Route("POST", "/v1/spawns/{agent}/interrupt", "", Interrupted, None, ("launched",)),
    text=_interrupted,
    tool="agent",
    needs="may_launch",
)
