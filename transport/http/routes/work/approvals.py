"""Approval requests. Any operator sees them, and one with the `approve` scope answers them."""

from litestar import get, post
from litestar.params import FromPath, JSONBody

from .....rules.authority import Access
from .....rules.work.approvals import Approval, Decided, NewDecision
from .....services.approvals import decide
from .....store.agents import approvals
from ...call import OBSERVE, Call, InRun
from ...request_keys import Keyed


@get("/v1/approvals", access=OBSERVE)
async def list_approvals(request: Call, run: InRun = None) -> list[Approval]:
    """The open requests, oldest first."""
    run = request.run_filter(run)
    return await request.controller.read(lambda db: approvals.waiting(db, run))


@get("/v1/approvals/{approval:str}", access=OBSERVE)
async def get_approval(request: Call, approval: FromPath[str], run: InRun = None) -> Approval:
    """One request, open or settled."""
    db = request.controller.db
    return approvals.view(db, approvals.find(db, approval, request.run_filter(run)))


@post("/v1/approvals/{approval:str}/answer", access=Access("approve"), status_code=200)
async def answer_approval(
    request: Call, approval: FromPath[str], data: JSONBody[NewDecision], once: Keyed, run: InRun = None
) -> Decided:
    """Allow a request once, deny it, or answer its questions. An answer that comes second is `settled`."""
    return await decide(request.controller, request.caller, approval, request.run_filter(run), data, once)
