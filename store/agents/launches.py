"""Launch records. A command stores the wanted state, and the node actor then brings the node in line."""

import re
from dataclasses import replace
from hashlib import sha256

import msgspec

from ...rules import engines
from ...rules.authority import Caller
from ...rules.link.checkouts import checkout_of
from ...rules.link.greeting import Runner
from ...rules.link.launches import LaunchRecord, Resolve, Resolved, Stop
from ...rules.link.wire import ProcessState
from ...rules.names import check_name
from ...rules.refusal import Refusal, in_field, quote
from ...rules.requests import NewLaunch, ResumeAgent
from ...rules.roster import AgentRecord, Grant, renewal
from ...rules.runtimes import adapter_for
from ...rules.states import FINAL
from ...rules.text.phrases import being
from ...rules.text.wrapper import printable
from ...rules.work.briefs import check_brief
from ..db import audit, hub, request_keys, topics
from ..db.models import Launch, Member, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import gaps, identities, member_views, members, newcomers, nodes
from ..runs import repositories, runs, saves
from . import children, grants, parking, questions, rejections, restarts, workspaces

_THIS = Launch.name == slot("name")
_WITH_STATE = (
    Launch.select(Launch, Member.state, Member.detail, Member.direct, Member.presence)
    .select_extend(Member.turn_began, Member.error, Member.halted, Member.last_turn, Member.old_bridge)
    .select_extend(Member.parking, Member.turn_at_parking)
    .select_extend((Run.paused | Run.capped | Member.halted | Member.parking.is_null(False)).alias("paused"))
    .join_from(Launch, Member, on=Member.name == Launch.name)
    .join_from(Launch, Run, on=Run.id == Launch.run)
)

_FIND = Statement(_WITH_STATE.where(_THIS))
_ON_NODE = Statement(_WITH_STATE.where(Launch.node == slot("node"), Member.state.not_in(FINAL)))
_UNARCHIVED = Statement(_WITH_STATE.where(Launch.node == slot("node")))
_ADD = Statement(
    Launch.insert(**slots("name", "run", "node", "instance", "record", "granted_by", "credential", "expires"))
)
_OBSERVE = Statement(Launch.update(**slots("started", "exit_code", "origin", "job")).where(_THIS))
_RETRY = Statement(
    Launch.update(attempt=Launch.attempt + 1, exit_code=None, job=None, **slots("record")).where(_THIS)
)
_NOTE_EXIT = Statement(Launch.update(**slots("exited")).where(_THIS))
_REPLACE = Statement(Launch.update(replaced=Launch.attempt, **slots("exited")).where(_THIS))
_END_TURN = Statement(
    Member.update(turn_began=None, presence=None).where(
        Member.run == slot("run"), Member.name == slot("name")
    )
)
_REJECT_WAITING = Statement(Launch.update(reject_waiting=1, waiting=None).where(_THIS))
_SET_WAITING = Statement(Launch.update(**slots("waiting")).where(_THIS))


def find(db: Session, name: str) -> Row:
    if not (found := db.row(_FIND, name=name)):
        cause = f"{members.describe(db, name)} joined by itself, so the hub does not run its process."
        raise Refusal("not-launched", cause, f"`runbus agent revoke {name}` takes it off the bus.")
    return found


def on_node(db: Session, node: str) -> list[Row]:
    return db.rows(_ON_NODE, node=node)


def unarchived_on(db: Session, node: str) -> list[Row]:
    return db.rows(_UNARCHIVED, node=node)


def has_begun(db: Session, runner: Runner) -> bool:
    """Return whether this hub asked for that attempt. Of an archived agent, only the name is left."""
    launch = db.row(_FIND, name=runner.agent)
    return runner.attempt <= launch["attempt"] if launch else bool(identities.find(db, runner.agent))


def stop_of(row: Row, clock: int) -> Stop:
    """Return the request that stops this launch. It names the attempt's origin until an exit is known."""
    return Stop(record_of(row), row["origin"] if row["exit_code"] is None else None, clock)


def resolve_of(request: NewLaunch, checkout: bool) -> Resolve:
    """Return the request that finds this launch's program and workspace on its node."""
    path = {**(request.local_env or {}), **request.env}.get("PATH")
    workspace = None if checkout else request.workspace or request.default_workspace
    return Resolve(
        request.command[0], workspace, request.headless, path, checkout, **engines.options_of(request)
    )


def resolve_in(db: Session, run: str, request: NewLaunch) -> Resolve:
    """Return `resolve_of` for a launch in a run that exists."""
    return resolve_of(request, bool(checkout_for(db, run, request)))


def record_of(row: Row) -> LaunchRecord:
    return msgspec.json.decode(row["record"], type=LaunchRecord)


def view(db: Session, member: Row) -> AgentRecord:
    record = record_of(member) if member["record"] else None
    lapse = grants.lapse(member)
    grant = Grant(member["granted_by"], member["expires"], lapse.message if lapse else None)
    plan = restarts.plan_for(db, member["name"]) if record and record.restart == "on-failure" else None
    save = saves.find(db, member["name"]) if record and record.repository else None
    agent = member_views.view(member)
    return AgentRecord(
        **vars(agent),
        command=record.command if record else [],
        workspace=record.workspace if record and not (save and save["removed"]) else None,
        headless=record.headless if record else False,
        adapter=record.adapter if record else None,
        env=record.env if record else [],
        may_wake=bool(member["may_wake"]),
        grant=grant if record else None,
        waiting=member["waiting"],
        unresolved=member["unresolved"],
        rejects=rejections.latest(db, member["name"]),
        restart=record.restart if record else "never",
        restarts_at=plan.due if plan and plan.step in ("resume", "retry") else None,
        brief=record.brief if record else None,
        lead=record.lead if record else None,
        takes_tasks=record.takes_tasks if record else False,
        may_launch=record.may_launch if record else {},
        template=record.template if record else None,
        job=member["job"],
        **engines.options_of(record or NewLaunch()),
        renewal=renewal(agent) if agent.older_tool else None,
    )


def check_env(request: NewLaunch | ResumeAgent) -> None:
    if not all(name and "=" not in name for name in request.local_env or ()):
        raise Refusal("invalid", "A name in local_env is empty or holds `=`.", "Give each name by itself.")
    for name in request.env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            cause = f"{quote(name)} cannot name a variable."
            plain = f"{cause} Write NAME=VALUE."
            raise Refusal("invalid", cause, "Write --env NAME=VALUE.", field="env", plain=plain)


def check_request(request: NewLaunch) -> None:
    if not request.command or not request.command[0]:
        cause = "The launch has no command."
        raise Refusal("invalid", cause, "Put one after `--`.", field="command", plain=cause)
    if _adapter(request) == "generic" and (request.task or request.allow_bus_tools or request.accept_inbound):
        flags = "--task, --allow-bus-tools and --accept-inbound"
        cause = f"{flags} need a runtime that runbus has an adapter for."
        plain = (
            "The command has no adapter, which a task, the bus's tools and direct mail need. "
            "Choose one, or leave those out."
        )
        remedy = "Name one with --adapter, or leave them out."
        raise Refusal("no-adapter", cause, remedy, field="adapter", plain=plain)
    check_env(request)
    engines.check_options(request)
    check_brief(request.brief)
    if request.lead is not None:
        check_name(request.lead, "the name or label of a lead")


def recall(db: Session, caller: Caller, run: str, key: str, request: NewLaunch) -> str | None:
    """Return the agent that this key launched. For a new key, make the checks that need no node."""
    if first := request_keys.recall(db, caller.name, key, _content(run, request)):
        return first["agent"]
    check_request(request)
    grants.for_launch(db, caller, run, request)
    runs.check_open(runs.by_id(db, run))
    with in_field("label"):
        members.check_label(db, run, request.label)
    with in_field("node"):
        nodes.find_live(db, request.node)
    return None


def checkout_for(db: Session, run: str, request: NewLaunch) -> str | None:
    """Return the id of the repository of which this launch gets a checkout, if it gets one."""
    found = None if request.workspace else repositories.find(db, run)
    return found.id if found else None


def create(
    tx: Transaction,
    caller: Caller,
    run: str,
    key: str,
    request: NewLaunch,
    resolved: Resolved,
    template: str | None = None,
) -> str:
    """Record a launch with its grant, and return the agent's name. A repeated key returns the first."""
    if first := recall(tx, caller, run, key, request):
        return first
    name = identities.issue(tx, "launched", request.node)
    command = [resolved.program, *resolved.arguments, *request.command[1:]]
    repository = checkout_for(tx, run, request)
    checkout = repository and checkout_of(repository, name, request.container is not None)
    record = LaunchRecord(
        agent=name,
        label=request.label,
        run=runs.by_id(tx, run)["name"],
        run_id=run,
        node=request.node,
        command=command,
        workspace=f"{resolved.home}/{checkout}" if checkout else resolved.workspace,
        path=resolved.path,
        headless=request.headless,
        adapter=_adapter(replace(request, command=command)),
        env=sorted(request.env),
        task=request.task,
        allow_bus_tools=request.allow_bus_tools,
        accept_inbound=request.accept_inbound,
        from_shell=request.local_env is not None,
        restart=request.restart,
        repository=repository,
        run_has_repository=repositories.exists(tx, run),
        named_folder=resolved.real_workspace if request.workspace else None,
        brief=request.brief,
        lead=request.lead,
        takes_tasks=request.takes_tasks,
        may_launch=request.may_launch,
        template=template,
        engine_program=resolved.engine_program,
        **engines.options_of(request),
    )
    direct = record.adapter != "generic"
    newcomers.enrol(tx, run, name, request.label, "starting", may_wake=request.may_wake, direct=direct)
    tx.insert(
        _ADD,
        name=name,
        run=run,
        node=request.node,
        instance=hub.facts(tx)["instance"],
        record=msgspec.json.encode(record).decode(),
        **grants.for_launch(tx, caller, run, request),
    )
    workspaces.tell(tx, record)
    request_keys.remember(tx, request_keys.Use(caller.name, key, _content(run, request), agent=name))
    action = "agent.spawn" if template else "agent.launch"
    audit.record(tx, caller, action, name, f"{template or resolved.program} on {request.node}")
    return name


def resume(tx: Transaction, caller: Caller, name: str, env: dict[str, str]) -> str:
    """Record a new attempt for an agent that has exited or is parked, and return its name."""
    if (launch := find(tx, name))["state"] != "exited":
        if launch["parking"]:  # its node may be ending its processes just now
            return restart(tx, caller, name, env)
        cause = f"{members.describe(tx, name)} {being(launch['state'])}."
        raise Refusal("not-exited", cause, "Only an agent that has exited or is parked can be resumed.")
    next_attempt(tx, launch, env)
    restarts.forget_tries(tx, name)
    workspaces.tell(tx, record_of(launch))
    audit.record(tx, caller, "agent.resume", name)
    return name


def restart(tx: Transaction, caller: Caller, name: str, env: dict[str, str]) -> str:
    """Record a new attempt in place of the agent's current one, and return its name.

    If that cuts a turn short, or its last turn failed, it is told to go on once it is ready.
    """
    launch = find(tx, name)
    if (state := launch["state"]) in ("unknown", "stopping", *FINAL) or launch["started"] < launch["attempt"]:
        cause = f"{members.describe(tx, name)} {being(state)}, so it cannot be restarted."
        raise Refusal("not-running", cause, f"See `runbus agent show {name}`.")
    if (
        launch["go_on"]
        or launch["turn_began"]
        or launch["error"]
        or launch["presence"] in ("busy", "approval")
    ):
        restarts.set_go_on(tx, name, "operator")
    tx.change(_REPLACE, name=name, exited=tx.now)
    tx.change(_END_TURN, run=launch["run"], name=name)
    next_attempt(tx, launch, env)
    restarts.forget_tries(tx, name)
    audit.record(tx, caller, "agent.restart", name)
    return name


def next_attempt(tx: Transaction, launch: Row, env: dict[str, str]) -> None:
    record = record_of(launch)
    record = replace(record, env=sorted({*record.env, *env}))
    tx.change(_RETRY, name=launch["name"], record=msgspec.json.encode(record).decode())
    identities.set_older_tool(tx, launch["name"], False)
    parking.end(tx, launch)
    gaps.fill(tx, f"spool {launch['name']}")
    members.move(tx, launch["run"], launch["name"], "starting")


def park(tx: Transaction, caller: Caller, name: str) -> None:
    """Record that the agent is to be parked. Its node does that once it is connected."""
    if (launch := find(tx, name))["state"] in ("stopping", *FINAL):
        cause = f"{members.describe(tx, name)} {being(launch['state'])}, so it cannot be parked."
        raise Refusal("agent-gone", cause, "Launch a new agent.")
    if not launch["parking"]:
        parking.ask(tx, launch)
        audit.record(tx, caller, "agent.park", name)


def begin_stop(tx: Transaction, caller: Caller, name: str, reject_waiting: bool) -> None:
    if (launch := find(tx, name))["state"] in FINAL:
        return
    members.move(tx, launch["run"], name, "stopping")
    members.explain(tx, launch["run"], name, None)
    gaps.fill(tx, f"spool {name}")
    if reject_waiting:
        tx.change(_REJECT_WAITING, name=name)
        tx.topics.add(topics.grant(name))
    audit.record(tx, caller, "agent.stop", name, "reject waiting items" if reject_waiting else None)
    tx.topics.add(topics.mailbox(name))


def regrant(tx: Transaction, caller: Caller, name: str, seconds: int | None) -> None:
    if (launch := find(tx, name))["state"] in FINAL:
        cause = f"{members.describe(tx, name)} {being(launch['state'])}, which is final."
        raise Refusal("agent-gone", cause, "Launch a new agent.")
    grants.renew(tx, caller, launch, seconds)
    tx.topics.add(topics.AGENTS)  # a restart may wait for it


def observe(tx: Transaction, name: str, process: ProcessState) -> None:
    """Record what the node reports of the current attempt. A report of another attempt is ignored."""
    launch = find(tx, name)
    if process.attempt != launch["attempt"]:
        return
    if abs(process.exit_code or 0) >= 2**31:
        raise Refusal("bad-node", "The exit code that the node reports does not fit.", "Run `runbus doctor`.")
    origin = process.origin[:1000] if process.origin else launch["origin"]
    job = process.job and printable("".join(process.job[:200].split()))
    seen = {"started": process.attempt, "exit_code": process.exit_code, "origin": origin, "job": job}
    tx.change(_OBSERVE, name=name, **seen)
    if process.state != "unknown":
        identities.set_older_tool(tx, name, process.older_tool)
    detail = process.detail and process.detail[:1000]
    if launch["state"] == "exited":
        members.explain(tx, launch["run"], name, detail)
    else:
        if process.state == "exited":
            _note_exit(tx, launch, process)
        members.move(tx, launch["run"], name, process.state, detail)
        direct = record_of(launch).adapter != "generic" and not process.inbox_only
        members.set_runtime(tx, launch, direct, process.presence)
        if launch["template"]:
            children.observed(tx, launch)


def _note_exit(tx: Transaction, launch: Row, process: ProcessState) -> None:
    name = launch["name"]
    tx.change(_NOTE_EXIT, name=name, exited=tx.now)
    if launch["parking"]:
        parking.note_exit(tx, launch)
    elif process.exit_code == 0:
        restarts.set_go_on(tx, name, None)
    elif launch["restart"] == "on-failure" and launch["turn_began"] and not launch["halted"]:
        restarts.set_go_on(tx, name, "hub")


def mark_interrupted(tx: Transaction, node: str) -> None:
    """Mark as `unknown` the node's agents whose latest start it has not confirmed."""
    why = "Its node has not confirmed the start."
    for launch in on_node(tx, node):
        if launch["started"] < launch["attempt"]:
            members.move(tx, launch["run"], launch["name"], "unknown", why)


def set_waiting(tx: Transaction, name: str, waiting: str | None) -> None:
    tx.change(_SET_WAITING, name=name, waiting=waiting)
    if not waiting:
        questions.outbox_cleared(tx, members.find(tx, name))
    tx.topics.add(topics.AGENTS)


def _adapter(request: NewLaunch) -> str:
    return request.adapter or adapter_for(request.command)


def _content(run: str, request: NewLaunch) -> bytes:
    """Hash a request for its key. Variables count by name, since a hash gives a short secret away.

    The shell's own variables do not count, so a launch can be repeated from another shell.
    """
    content = vars(request) | {"env": dict.fromkeys(sorted(request.env), "")}
    del content["local_env"], content["default_workspace"]
    content["workspace"] = request.workspace or request.default_workspace
    for later in ("restart", "brief", "lead", "takes_tasks", "may_launch", *engines.OPTIONS):
        if content[later] == getattr(NewLaunch(), later):  # keys are kept for good, and older ones lack it
            del content[later]
    return sha256(msgspec.json.encode([run, content])).digest()
