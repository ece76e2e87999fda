"""Landings. An operator sees all of a run's, and an agent its own."""

from typing import Annotated

from litestar import get, post
from litestar.params import FromPath, FromQuery, JSONBody, PathParameter, QueryParameter

from .....rules.authority import Access
from .....rules.refusal import Refusal
from .....rules.work.landings import CheckVerdict, Landing, NewLanding
from .....services.code.landings import note_present
from .....services.code.landings import wait as wait_for
from .....store.db.sql import Row, Transaction
from .....store.runs import landings
from ...call import BIGGEST, EVERYONE, SEND, After, Call, Limit, Wait
from ...request_keys import Keyed

# What lands is run by the next check and set-up on nodes, so an operator needs `launch`.
_ASKERS = Access("launch", ("joined", "launched"))
_Id = Annotated[int, PathParameter(ge=0, le=BIGGEST)]
_UntilCheck = Annotated[bool, QueryParameter(description="Also return once it is to be checked.")]


@post("/v1/runs/{run:str}/landings", access=_ASKERS, status_code=200)
async def land(
    request: Call,
    run: FromPath[str],
    data: JSONBody[NewLanding],
    once: Keyed,
    wait: Wait = 0,
    until_check: _UntilCheck = False,
) -> Landing:
    """Queue a landing. Asking again finds the same one, while it is open or its outcome is unseen."""
    controller = request.controller
    if not (id := once.recall(controller.db, int)):
        run = request.run_id(run, to_change=True)
        id = await controller.write(once(int, lambda tx: landings.add(tx, request.caller, run, data)))
    note_present(controller, id)
    return await wait_for(controller, id, wait, until_check=until_check)


@get("/v1/runs/{run:str}/landings", access=EVERYONE)
async def list_landings(
    request: Call, run: FromPath[str], after: After = 0, limit: Limit = 200, newest: FromQuery[bool] = False
) -> list[Landing]:
    """A run's landings, oldest first unless `newest` is set. The cursor is `id`."""
    run = request.run_id(run)
    return await request.controller.read(
        lambda db: landings.page(db, request.caller, run, after, limit, newest)
    )


@get("/v1/runs/{run:str}/landings/{landing:int}", access=EVERYONE)
async def get_landing(
    request: Call, run: FromPath[str], landing: _Id, wait: Wait = 0, until_check: _UntilCheck = False
) -> Landing:
    """One landing, as soon as it has ended or `wait` is over."""
    row = landings.find(request.controller.db, request.caller, request.run_id(run), landing)
    if row["asker"] == request.caller.name:
        note_present(request.controller, landing)
    return await wait_for(request.controller, landing, wait, until_check=until_check)


@post(
    "/v1/runs/{run:str}/landings/{landing:int}/verdict", access=Access("launch", ("joined",)), status_code=200
)
async def judge_landing(
    request: Call, run: FromPath[str], landing: _Id, data: JSONBody[CheckVerdict]
) -> Landing:
    """Give the verdict of a check that you ran for your own landing. Only the first counts."""
    _own(request, run, landing)

    def judge(tx: Transaction) -> Landing:
        landings.judge(tx, landing, data)
        return landings.view(landings.get(tx, landing))

    return await request.controller.write(judge)


@post("/v1/runs/{run:str}/landings/{landing:int}/seen", access=_ASKERS, status_code=200)
async def mark_landing_seen(request: Call, run: FromPath[str], landing: _Id) -> Landing:
    """Say that you have the outcome of your own landing, so that no notice is sent."""
    row = _own(request, run, landing)
    await request.controller.write(lambda tx: landings.mark_seen(tx, landing))
    return landings.view(row)


@post("/v1/runs/{run:str}/landings/{landing:int}/cancel", access=SEND, status_code=200)
async def cancel_landing(request: Call, run: FromPath[str], landing: _Id) -> Landing:
    """Cancel a landing that waits or is being checked, and end its check."""
    run = request.run_id(run)
    return await request.controller.write(lambda tx: landings.cancel(tx, request.caller, run, landing))


def _own(request: Call, run: str, landing: int) -> Row:
    row = landings.find(request.controller.db, request.caller, request.run_id(run), landing)
    if (row["asker"], row["kind"]) != (request.caller.name, request.caller.kind):
        raise Refusal("forbidden", f"Landing {landing} is not yours.", "An operator can cancel it.")
    return row
