"""The agent's onboarding text. It holds no secret, so anyone may read it."""

from dataclasses import dataclass

from litestar import MediaType, get
from litestar.params import FromQuery

from ....agent.prompt import prompt
from ..call import PUBLIC, Call


@dataclass(frozen=True)
class AgentPrompt:
    text: str


@get("/prompts/agent", access=PUBLIC, security=[{}], media_type=MediaType.TEXT)
async def agent_prompt(request: Call) -> str:
    """How to use this hub, for an agent. Hand out the link, since a copy goes stale."""
    return _text(request)


@get("/v1/prompt", access=PUBLIC, security=[{}])
async def get_prompt(request: Call, has: FromQuery[str] = "") -> AgentPrompt:
    """The text of /prompts/agent, as JSON. `has=repository,may_launch` adds the parts on those."""
    return AgentPrompt(_text(request, has))


def _text(request: Call, has: str = "") -> str:
    return prompt(request.site.public_url, request.controller.limits, has.split(","))
