"""How a turn's end, and a wait that it makes useless, are put into words."""

from ..names import known_as
from ..refusal import Refusal
from ..roster import Agent, Turn
from ..states import GONE
from .wrapper import wrap_content

MAX_WORDS_BYTES = 2048

_CAUSES = {
    "rate-limit": "a rate limit",
    "billing": "a billing problem",
    "login": "a login problem",
    "network": "a network error",
}


def cut(words: str) -> str:
    """Cut an agent's words to `MAX_WORDS_BYTES`, as text that can be stored."""
    return words.replace("\0", "").encode(errors="replace")[:MAX_WORDS_BYTES].decode(errors="ignore")


def cause(turn: Turn) -> str:
    """Name what a turn failed on, in the hub's own words."""
    return cause_of(turn.failure or "")


def cause_of(failure: str) -> str:
    return _CAUSES.get(failure, "an error")


def unanswered(turn: Turn) -> str:
    """Say that a turn ended with no answer, in words that follow the agent's name."""
    how = "was interrupted" if turn.outcome == "interrupted" else "ended its turn"
    return f"{how} without answering"


def in_vain(agents: list[Agent], missing: str = "you have no unread mail from it") -> Refusal:
    """Build the refusal that ends a wait for agents who are gone, have failed, or did not answer."""
    codes, sentences = zip(*(_why_in_vain(agent, missing) for agent in agents))
    return Refusal(codes[0], "\n".join(sentences))


def _why_in_vain(agent: Agent, missing: str) -> tuple[str, str]:
    who, turn = known_as(agent.name, agent.label), agent.error or agent.last_turn
    if agent.parked:
        return "agent-gone", f"{who} is parked until an operator resumes it, and {missing}."
    if agent.state in GONE or not turn:
        status = "" if agent.exit_code is None else f" with exit code {agent.exit_code}"
        code, text = (
            "agent-gone",
            f"{who} is gone ({agent.state}{status}), and {missing}.",
        )
        text += f" {agent.detail}" if agent.detail else ""
    elif agent.error:
        code, text = "agent-error", f"{who} has stopped working: its turn failed on {cause(turn)}."
        text += f" An operator can run `runbus agent continue {agent.name}`."
    else:
        code, text = "no-answer", f"{who} {unanswered(turn)} your question. Ask again if you need an answer."
    if turn and turn.words:
        text += "\n" + wrap_content({"last_words": turn.words}, sender=agent.name)
    return code, text
