"""What a run's branch, an agent's branch or a commit changes."""

from typing import Annotated

from litestar import get
from litestar.params import FromPath, QueryParameter
from litestar.response import Stream

from .....rules.work.changes import ChangeSummary, Comparison
from .....services.code import changes
from .....store.runs import runs
from ...call import OBSERVE, Call
from ...streaming import GIVES_BYTES
from .repositories import serve_once

_Agent = Annotated[str | None, QueryParameter(description="This agent's work since its merge base.")]
_Committed = Annotated[bool, QueryParameter(description="Leave out the agent's saved uncommitted work.")]
_Commit = Annotated[str | None, QueryParameter(description="What this commit changes, in place of a branch.")]
_Start = Annotated[str | None, QueryParameter(description="Compare `commit` with this, not its parent.")]
_Path = Annotated[str | None, QueryParameter(description="Only the file with this `path`.")]


@get("/v1/runs/{run:str}/changes", access=OBSERVE)
async def get_changes(
    request: Call,
    run: FromPath[str],
    agent: _Agent = None,
    committed: _Committed = False,
    commit: _Commit = None,
) -> ChangeSummary:
    """The commits and both ends of the run's branch since its base, of an agent's work, or of one commit."""
    found = runs.find(request.controller.db, request.caller, run)
    return await changes.summary(request.controller, found, changes.Wanted(agent, committed, commit))


@get("/v1/runs/{run:str}/comparison", access=OBSERVE)
async def get_comparison(
    request: Call, run: FromPath[str], commit: _Commit = None, start: _Start = None, path: _Path = None
) -> Comparison:
    """The files that the run's branch or a commit changes, with counts, and with hunks as far as they fit."""
    found = runs.find(request.controller.db, request.caller, run)
    return await changes.compare(request.controller, found, changes.Wanted(commit=commit, start=start), path)


@get("/v1/runs/{run:str}/diff", access=OBSERVE, **GIVES_BYTES)
async def get_diff(
    request: Call,
    run: FromPath[str],
    agent: _Agent = None,
    committed: _Committed = False,
    commit: _Commit = None,
    start: _Start = None,
    path: _Path = None,
) -> Stream:
    """A patch for `git apply`: the run's branch since its base, an agent's work, or a commit."""
    found = runs.find(request.controller.db, request.caller, run)
    wanted = changes.Wanted(agent, committed, commit, start)
    return await serve_once(await changes.patch(request.controller, found, wanted, path), "changes.patch")
