"""The hub itself: health, status, settings, tokens and the audit log."""

import heapq
import os
from dataclasses import dataclass

from litestar import delete, get, post
from litestar.params import FromPath, FromQuery, JSONBody

from ....rules.engines import EngineTrial
from ....rules.limits import Limits
from ....rules.link.checks import Check
from ....rules.records import AuditEntry, Status, Token
from ....rules.requests import NewToken
from ....rules.roster import Whoami
from ....rules.work.snapshots import Schedule
from ....services import health as checks
from ....store.db import hub
from ....store.db.sql import Session
from ....store.retention.snapshots import records as snapshots
from ....store.roster import credentials, member_views, nodes, signins
from ....store.runs import runs
from ....store.views import audit_words
from ..call import (
    ADMIN,
    BIGGEST,
    EVERYONE,
    LAUNCH,
    OBSERVE,
    OWNER,
    PUBLIC,
    After,
    Before,
    Call,
    Confirmation,
    Limit,
)
from ..request_keys import Keyed, once_in_memory
from ..schema import VERSION
from ..settings import ServerSettings

_Filter = FromQuery[str | None]


@dataclass(frozen=True)
class Health:
    status: str


@dataclass(frozen=True)
class ActiveSettings:
    """The settings in use. To change one, edit `file` and restart. `prompt` is the agent prompt's URL."""

    version: str
    started: str
    file: str
    url: str
    public_url: str
    prompt: str
    host: str
    tls: bool
    behind_proxy: bool
    limits: Limits
    snapshots: Schedule
    archive_folder: str | None


@get("/health", access=PUBLIC, security=[{}])
async def health(request: Call) -> Health:
    """200 only while the hub can commit a write."""
    await request.controller.probe()
    return Health("ok")


@get("/v1/status", access=OBSERVE)
async def get_status(request: Call) -> Status:
    """Nodes, agents, capacity, and whatever needs a human."""
    site, limits = request.site, request.controller.limits
    lost = request.controller.disk.lost()

    def gather(db: Session) -> Status:
        return Status(
            url=site.url,
            public_url=hub.facts(db)["public_url"],
            pid=os.getpid(),
            version=VERSION,
            started=site.started,
            state_dir=str(site.state),
            open_runs=len(runs.open_ids(db)),
            nodes=nodes.every(db),
            agents=member_views.counts(db),
            capacity=hub.usage(db, limits),
            largest=heapq.nlargest(5, runs.every(db), key=lambda run: run.messages),
            warnings=([lost.message] if lost else []) + checks.warnings(db, limits),
            snapshot=snapshots.newest(db),
            archive_folder=request.controller.room.folder,
        )

    return await request.controller.read(gather)


@post("/v1/doctor", access=OBSERVE, status_code=200)
async def doctor(request: Call) -> list[Check]:
    """Make a real round trip to the store and to every node."""
    return await checks.doctor(request.controller)


@post("/v1/doctor/engine", access=LAUNCH, status_code=200)
async def try_engine(request: Call, data: JSONBody[EngineTrial]) -> Check:
    """Run a short command on a node as an agent would run: in a Slurm job, a container, tmux or headless."""
    return await checks.try_engine(request.controller, request.caller, data)


@post("/v1/shutdown", access=OWNER, status_code=204)
async def shutdown(request: Call) -> None:
    """Stop the controller. Agents keep running."""
    request.site.shut_down()


@get("/v1/me", access=EVERYONE)
async def whoami(request: Call) -> Whoami:
    """Who the credential stands for."""
    return member_views.whoami(request.controller.db, request.caller, request.site.public_url)


@post("/v1/tokens", access=ADMIN)
async def create_token(request: Call, data: JSONBody[NewToken], once: Keyed) -> Token:
    """Make a token for an operator, new or known. The secret is shown this once."""
    create = once(Token, lambda tx: credentials.create(tx, request.caller, data), secret="token")
    return await once_in_memory(request, once, lambda: request.controller.write(create))


@get("/v1/tokens", access=ADMIN)
async def list_tokens(request: Call) -> list[Token]:
    """Operators' tokens, without their secrets."""
    return await request.controller.read(credentials.tokens)


@delete("/v1/tokens/{token:str}", access=ADMIN, status_code=200)
async def revoke_token(
    request: Call, token: FromPath[str], once: Keyed, confirmation: Confirmation = None
) -> list[Token]:
    """Revoke a token by id, or all of an operator's by name. The grants of their launches end too."""
    revoke = once(list[Token], lambda tx: signins.revoke(tx, request.caller, token, confirmation))
    return await request.controller.write(revoke)


@get("/v1/audit", access=OBSERVE)
async def list_audit(
    request: Call, after: After = 0, limit: Limit = 200, about: _Filter = None, action: _Filter = None
) -> list[AuditEntry]:
    """Who did what, oldest first. The cursor is `id`.

    `about` names a person, an agent, a run or a node. `action` is one such as `run.close`, or its first word.
    """
    return await request.controller.read(lambda db: audit_words.page(db, after, limit, about, action))


@get("/v1/users", access=ADMIN)
async def list_users(request: Call) -> list[signins.User]:
    """Operators, their live tokens, and what revoking each would end."""
    return await request.controller.read(signins.users)


@get("/v1/audit/latest", access=OBSERVE)
async def latest_audit(
    request: Call, before: Before = BIGGEST, limit: Limit = 50, about: _Filter = None, action: _Filter = None
) -> list[AuditEntry]:
    """The same as /v1/audit, newest first."""
    return await request.controller.read(
        lambda db: audit_words.page(db, before, limit, about, action, backwards=True)
    )


@get("/v1/settings", access=OBSERVE)
async def get_settings(request: Call) -> ActiveSettings:
    """The settings that the running controller uses."""
    site = request.site
    server: ServerSettings = request.app.state.server
    return ActiveSettings(
        version=VERSION,
        started=site.started,
        file=str(site.state / "config.toml"),
        url=site.url,
        public_url=site.public_url,
        prompt=f"{site.public_url}/prompts/agent",
        host=server.host,
        tls=bool(server.tls_cert),
        behind_proxy=server.behind_proxy,
        limits=request.controller.limits,
        snapshots=request.app.state.snapshots,
        archive_folder=request.controller.room.folder,
    )
