"""Commits between a joined agent's own clone and its run. A launched agent uses its node's link."""

from typing import Annotated

from litestar import get, post
from litestar.params import FromPath, JSONBody, QueryParameter
from litestar.response import Stream

from .....rules.authority import Access
from .....rules.work.clones import OfferedCommit, SharedHistory, WantedHistory
from .....rules.work.commits import Commit
from .....services.code import clones
from .....store.runs import runs
from ...call import Call
from ...streaming import GIVES_BYTES
from .repositories import serve_once

_JOINED = Access(None, ("joined",))
_Deep = Annotated[bool, QueryParameter(description="Sample the whole history, and not only its end.")]


@get("/v1/runs/{run:str}/commits", access=_JOINED)
async def shared_history(request: Call, run: FromPath[str], deep: _Deep = False) -> SharedHistory:
    """Commits of the run's branch and of your own mail, by which a clone finds what it shares."""
    found = runs.find(request.controller.db, request.caller, run)
    return await clones.shared_history(request.controller, request.caller, found, deep)


@post("/v1/runs/{run:str}/commits", access=_JOINED, status_code=200)
async def offer_commit(request: Call, run: FromPath[str], data: JSONBody[OfferedCommit]) -> list[Commit]:
    """Supply a commit, so that a message or a landing of yours may name it. A repeat changes nothing."""
    found = runs.find(request.controller.db, request.caller, run, to_change=True)
    return await clones.take(request.controller, request.caller, found, data)


@post("/v1/runs/{run:str}/commits/pack", access=_JOINED, status_code=200, **GIVES_BYTES)
async def pack_history(request: Call, run: FromPath[str], data: JSONBody[WantedHistory]) -> Stream:
    """A thin git pack of the run's branch, and of a message or landing of yours. It changes nothing."""
    found = runs.find(request.controller.db, request.caller, run)
    pack = await clones.pack(request.controller, request.caller, found, data)
    return await serve_once(pack.path, "commits.pack")
