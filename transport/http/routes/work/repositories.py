"""A run's repository, for operators: its branches and packs. `POST /v1/runs` makes it."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

from litestar import get, post, put
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter
from litestar.response import Stream

from .....rules.work.code import Branches, ChangeCommands, NewCommits, NewCopies, Repository, WantedCommits
from .....services.code import branches, creation
from .....store.runs import checks, runs
from ...call import LAUNCH, OBSERVE, Call
from ...streaming import GIVES_BYTES, serve_file

_Fresh = Annotated[bool, QueryParameter(description="First fetch live agents' work from their nodes.")]


@get("/v1/runs/{run:str}/branches", access=OBSERVE)
async def list_branches(
    request: Call, run: FromPath[str], agent: FromQuery[str | None] = None, fresh: _Fresh = False
) -> Branches:
    """The commits of the run's branch, of each agent's branch, and of each agent's saved work."""
    found = runs.find(request.controller.db, request.caller, run)
    return await branches.listing(request.controller, found, agent, fresh)


@post("/v1/runs/{run:str}/pack", access=OBSERVE, status_code=200, **GIVES_BYTES)
async def pack_commits(request: Call, run: FromPath[str], data: JSONBody[WantedCommits]) -> Stream:
    """A thin git pack of commits. It changes nothing."""
    found = runs.find(request.controller.db, request.caller, run)
    return await serve_once((await branches.pack(request.controller, found, data)).path, "commits.pack")


@post("/v1/runs/{run:str}/push", access=LAUNCH, status_code=204)
async def push_commits(request: Call, run: FromPath[str], data: JSONBody[NewCommits]) -> None:
    """Give the controller a commit of your own, which `POST landings` then brings into the run's branch."""
    await creation.take_commits(request.controller, request.caller, run, data)


@put("/v1/runs/{run:str}/copied", access=LAUNCH)
async def replace_copied(request: Call, run: FromPath[str], data: JSONBody[NewCopies]) -> Repository:
    """Replace the content of the run's copied files, for the checkouts that are made from now on."""
    return await creation.replace_copied(request.controller, request.caller, run, data.copied)


@put("/v1/runs/{run:str}/commands", access=LAUNCH)
async def change_commands(request: Call, run: FromPath[str], data: JSONBody[ChangeCommands]) -> Repository:
    """Change the run's check, its time limit or its set-up command. No landing may be open."""
    return await request.controller.write(lambda tx: checks.change(tx, request.caller, run, data))


async def serve_once(path: str, name: str) -> Stream:
    try:
        return await serve_file(Path(path), Path(path).stat().st_size, Path(path).stem, name, None)
    finally:
        await asyncio.to_thread(os.unlink, path)  # the response has it open
