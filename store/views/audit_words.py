"""Audit entries as sentences: who did what to whom. To word a new action, add a row to `ACTIONS`."""

import json
from dataclasses import replace
from string import Formatter
from typing import Any

from ...rules.records import AuditEntry
from ...rules.text.phrases import span
from ..db import audit
from ..db.models import Credential, Run
from ..db.sql import Session, Statement, slot
from ..roster import members

# {agent}, {run} and {token} put the target into words, and {to_run}, {woken} and {settings} the detail.
# An unused detail is appended.
ACTIONS = {
    "agent.clear-rejects": "cleared the refusals of {agent}",
    "agent.adopt": "recovered {agent} from its node",
    "agent.continue": "told {agent} to continue",
    "agent.interrupt": "interrupted {agent}",
    "agent.launch": "launched {agent}",
    "agent.move": "moved {target} to the run {to_run}",
    "agent.park": "parked {agent}",
    "agent.rebind": "rebound {agent}",
    "agent.regrant": "renewed the grant of {agent}",
    "agent.restart": "restarted {agent}",
    "agent.resume": "resumed {agent}",
    "agent.revoke": "revoked {agent}",
    "agent.role": "gave {agent} the role {detail}",
    "agent.spawn": "spawned {agent}",
    "agent.stop": "asked to stop {agent}",
    "agent.terminal": "opened the terminal of {agent}",
    "agent.type": "typed into the terminal of {agent}",
    "approval.allow": "allowed the request {target}",
    "approval.deny": "denied the request {target}",
    "archives.write-off": "wrote off the archived spools on {target}",
    "concern.dismiss": "dismissed the {detail} concern {target}",
    "console.signin": "signed in to the console, with the new token {target}",
    "console.signout": "signed out of the console, which ended the token {target}",
    "delivery.cancel": "asked to withdraw delivery {target}",
    "delivery.write-off": "wrote off delivery {target}",
    "federation.disable": "turned federation off",
    "federation.enable": "turned federation on ({target})",
    "history.archive": "archived {target}",
    "hub.restore": "restored the hub {target} from a backup or a snapshot",
    "hub.snapshot": "took a snapshot in {target}",
    "hub.url": "set the public URL to {target}",
    "invite.create": "made the invite {target} ({detail})",
    "invite.revoke": "revoked the invite {target}",
    "invite.use": "used the invite {target} to join {to_run}",
    "landing.cancel": "cancelled landing {detail} in {run}",
    "node.add": "added the node {target}",
    "node.adopt": "adopted the node {target}",
    "node.login": "logged in to the node {target}",
    "node.lost": "declared the node {target} lost",
    "node.remove": "removed the node {target}",
    "node.try": "tried an engine on the node {target}",
    "node.repin": "pinned a new host key for the node {target}",
    "notify.add": "added the notification target {target}",
    "notify.remove": "removed the notification target {target}",
    "peer.add": "added the peer {target}",
    "peer.remove": "removed the peer {target}",
    "run.archive": "began to archive the run {run} to {detail}",
    "run.cap": "changed the caps of the run {run}",
    "run.close": "closed the run {run}",
    "run.copy": "renewed the copied files of the run {run}",
    "run.create": "created the run {detail}",
    "run.import": "imported the run {run}",
    "run.land": "asked for a landing in {run}",
    "run.repository": "gave the run {run} a repository: {settings}",
    "run.set": "set the check and setup of the run {run}: {settings}",
    "run.templates": "set the templates of the run {run}",
    "run.wakes": "changed the wakes of the run {run}",
    "send.direct": "sent {target} direct to {woken}",
    "spool.pull": "pulled the spool of {agent} to {detail}",
    "spool.write-off": "wrote off the spool of {agent}",
    "task.add": "added the task {target}",
    "task.assign": "assigned the task {target}",
    "task.cancel": "cancelled the task {target}",
    "task.release": "released the task {target}",
    "token.create": "made the token {target} for {detail}",
    "token.revoke": "revoked {token}",
}
KINDS = tuple(dict.fromkeys(action.partition(".")[0] for action in ACTIONS))

_FROM_DETAIL = {"detail", "to_run", "woken", "settings"}

_RUN_NAME = Statement(Run.select(Run.name).where(Run.id == slot("id")))
_RUNS_CALLED = Statement(Run.select(Run.id).where(Run.name == slot("name")))
_HOLDER = Statement(Credential.select(Credential.name).where(Credential.id == slot("id")))
_TOKENS_OF = Statement(Credential.select(Credential.id).where(Credential.name == slot("name")))


def page(
    db: Session, cursor: int, limit: int, about: str | None, action: str | None, *, backwards: bool = False
) -> list[AuditEntry]:
    entries = audit.page(
        db, cursor, limit, _known_by(db, about) if about else None, action, backwards=backwards
    )
    return [replace(each, text=_sentence(db, each)) for each in entries]


def _known_by(db: Session, about: str) -> list[str]:
    """Return the names and ids under which the log holds a person, an agent or a run."""
    ids = [row["id"] for query in (_RUNS_CALLED, _TOKENS_OF) for row in db.rows(query, name=about)]
    return [about, *ids, *(row["name"] for row in members.called(db, about, None))]


def _sentence(db: Session, entry: AuditEntry) -> str:
    form = ACTIONS.get(entry.action, f"did {entry.action} to {{target}}")
    fields = {name: _field(db, name, entry) for _, name, _, _ in Formatter().parse(form) if name}
    rest = f": {entry.detail}" if entry.detail and not fields.keys() & _FROM_DETAIL else ""
    return f"{members.describe(db, entry.operator)} {form.format(**fields)}{rest}"


def _field(db: Session, name: str, entry: AuditEntry) -> str:
    target, detail = entry.target, entry.detail or ""
    match name:
        case "agent":
            return members.describe(db, target)
        case "woken":
            return ", ".join(members.describe(db, each) for each in detail.split(", "))
        case "run" | "to_run":
            run = target if name == "run" else detail
            return db.value(_RUN_NAME, id=run) or run
        case "settings":
            return ", ".join(filter(None, (_setting(*each) for each in json.loads(detail).items())))
        case "token":
            holder = db.value(_HOLDER, id=target)
            return f"the token {target} of {holder}" if holder else f"every token of {target}"
        case _:
            return detail if name == "detail" else target


def _setting(name: str, value: Any) -> str:
    """Put one of a repository's settings into words."""
    match name:
        case "check" | "setup":
            what = "check" if name == "check" else "set-up command"
            return f"{what} `{value}`" if value else f"no {what}"
        case "seconds":
            return f"time limit {span(value)}"
        case "copied":
            return f"copied files {' '.join(value)}" if value else ""
        case _:
            return f"{name} {value}"
