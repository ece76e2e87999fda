"""What `status` warns of, and what `doctor` tries."""

import asyncio
import time
from dataclasses import replace

from ..rules.checks import Check
from ..rules.limits import WARN_FROM, Limits, way_out
from ..rules.refusal import Refusal
from ..rules.wire import Diagnose
from ..store import archives, hub, launches, members, nodes, peers, runs
from ..store.sql import Row, Session, timestamp
from .controller import Controller
from .node import Borrow
from .surroundings import DEADLINE

_GRANT_WARNING_SECONDS = 3 * 24 * 3600
_MOST_CHECKS = 32  # from one node


def warnings(db: Session, limits: Limits) -> list[str]:
    found = [
        f"{usage.used:,} of {usage.allowed:,} {usage.limit} are used. {way_out(usage.limit)}"
        for usage in hub.usage(db, limits)
        if usage.used >= WARN_FROM * usage.allowed
    ]
    for node in nodes.every(db):
        if node.detail and node.state != "lost":
            found.append(f"The node {node.name} is {node.state}: {node.detail}")
        if node.archives >= WARN_FROM * limits.node_archives:
            held = f"{node.name} holds {node.archives:,} of {limits.node_archives:,} archived spools."
            found.append(f"{held} {way_out('node_archives')}")
    found += [
        f"The archival of {each.name} is not done. "
        f"Run `runbus bus-archive --run {each.id} --output {each.output} --confirm`."
        for each in archives.every(db)
        if each.step != "done"
    ]
    found += [
        f"{peer.queued:,} message(s) are queued for {peer.origin}: {peer.detail}"
        for peer in peers.view(db).peers
        if peer.queued and peer.detail
    ]
    for run in runs.every(db):
        if run.state == "open" and (run.wakes.held or run.wakes.paused):
            why, flag = ("are paused", "--resume") if run.wakes.paused else ("are used up", "--add N")
            remedy = f"Run `runbus run wakes {run.name} {flag}`."
            found.append(f"The wakes of {run.name} {why}, and {run.wakes.held:,} wait. {remedy}")
    for member in members.active(db):
        found += _agent_warnings(member, limits)
    return found


def _agent_warnings(member: Row, limits: Limits) -> list[str]:
    name, found = member["name"], list[str]()
    if member["waiting"]:
        found.append(f"The outbox of {name} waits: {member['waiting']}")
    elif lapse := launches.grant_lapse(member):
        found.append(lapse.message)
    elif member["expires"] and member["expires"] < timestamp(_GRANT_WARNING_SECONDS):
        found.append(
            f"The grant of {name} expires at {member['expires']}. Run `runbus agent regrant {name}`."
        )
    if members.presence(member) == "approval":
        where = (
            f"Answer it in `runbus agent terminal {name}`." if member["node"] else "Answer it in its window."
        )
        found.append(f"{name} waits for approval. {where}")
    if member["detail"]:
        found.append(f"{name} is {member['state']}: {member['detail']}")
    for count, limit in (("unresolved", "unresolved_per_recipient"), ("rejects", "rejects")):
        if member[count] >= WARN_FROM * (allowed := getattr(limits, limit)):
            found.append(f"{name} has {member[count]:,} of {allowed:,} {count}. {way_out(limit)}")
    return found


async def doctor(controller: Controller) -> list[Check]:
    """Real round trips: a commit, and a synced write on every node."""
    try:
        await controller.write(hub.probe)
        checks = [Check("store", "ok", "a write was committed")]
    except Refusal as refusal:
        checks = [Check("store", "failed", refusal.message)]
    live = [node.name for node in nodes.every(controller.db) if node.state != "lost"]
    for found in await asyncio.gather(*(_check_node(controller, name) for name in live)):
        checks += found
    return checks + [Check("hub", "warning", text) for text in warnings(controller.db, controller.limits)]


async def _check_node(controller: Controller, name: str) -> list[Check]:
    try:
        link = await (await controller.node(name)).ask(Borrow())
        began = time.perf_counter()
        found = await link.call(Diagnose(), DEADLINE)
    except Refusal as refusal:
        return [Check(f"{name}: link", "failed", refusal.message)]
    trip = Check("link", "ok", f"the helper answered in {1000 * (time.perf_counter() - began):.0f} ms")
    return [replace(check, name=f"{name}: {check.name}") for check in [trip, *found[:_MOST_CHECKS]]]
