"""Joining and leaving the bus. The token goes from the hub to the identity file, and nowhere else."""

import fcntl
import os
from collections.abc import Generator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from typing import Any, Optional

from ..client import joined
from ..client.channel import Unreachable
from ..client.home import socket_path, state_dir
from ..client.http import HttpChannel
from ..client.mail import MailClient
from ..node.disk import remove
from ..rules.draft import request_key
from ..rules.joining import Join
from ..rules.refusal import Refusal
from ..rules.roster import Profile, Whoami
from ..rules.shapes import load
from ..rules.text.wrapper import printable
from . import briefs, verbs
from .caller import Context, LocalCaller
from .identity.identity import (
    SavedIdentity,
    attach,
    explained,
    load_identity,
    own_folder,
    prepare,
    save_identity,
    workspace,
)
from .mailbox.http_mailbox import mailbox_of
from .mailbox.mailbox import Mailbox, Output, is_passing


def join(
    context: Context, purpose: Optional[str], run: Optional[str], label: Optional[str], **flags: Any
) -> Output:
    """Join, and show the guide. A launched agent, or one that calls over HTTP, can only set its purpose."""
    before, about_code = None, ""
    if isinstance(context, LocalCaller) and not context.spool:
        before = load_identity(context.file(label)).run
        request = Join(flags["invite"], run, label, Profile(purpose), cancel_unread=flags["cancel_unread"])
        mailbox = mailbox_of(identity := _join_from_here(context, request, flags["hub"], flags["key"]))
        me = mailbox.whoami()
        if me.has_repository:
            from .clone.transfers import introduce

            about_code = f"\n\n{introduce(identity)}"
    else:
        mailbox = context.mailbox()
        me = mailbox.whoami()
        if run not in (None, me.run, me.run_id) or label not in (None, me.label):
            cause = f"{verbs.introduction(me.name, me.label, me.run)} You cannot change that here."
            raise Refusal("forbidden", cause, "Leave out `run` and `label`, or ask an operator.")
        if purpose is not None:
            mailbox.client.profile(Profile(purpose))
    try:
        guide = _guide(mailbox.client, context).text
    except Refusal as refusal:  # a launched agent knows its name, and whom it works for, even offline
        guide = f"The guide could not be fetched: {printable(refusal.message)}"
        guide += f"\n{verbs.BRIEFING}" * (me.kind == "launched")
    if before not in (None, me.run):
        guide += printable(f"\n\nYour earlier mail stays behind in the run {before}.")
    who = verbs.introduction(me.name, me.label, me.run) + briefs.reminder(mailbox, me)
    return Output(me, f"{who}{about_code}\n\n{guide}")


def _join_from_here(
    caller: LocalCaller, request: Join, hub: Optional[str], key: Optional[str]
) -> SavedIdentity:
    if hub is not None and hub.startswith("/"):
        raise Refusal("usage", "--hub takes a URL.", "For a hub of this account, set RUNBUS_STATE_DIR.")
    path = caller.file(request.label)
    with _locked(path):
        address = _address(load_identity(path), hub and hub.rstrip("/"), path)
        _finish_pending(path, address)
        identity = _join_if_needed(path, address, request, request_key(key))
        if caller.chosen and (session := caller.session()):
            own_folder()
            attach(session, path)
    caller.file(request.label)  # ties the session's other marks to the file
    return identity


def leave(caller: LocalCaller, cancel_unread: bool) -> Output:
    if caller.spool:
        remedy = "Exit, or ask an operator to stop you."
        raise Refusal("forbidden", "A launched agent is in its run for life.", remedy)
    identity, path = caller.identity(), caller.file()
    with _locked(path), closing(HttpChannel(identity.hub, identity.token)) as channel:
        me = joined.JoinedClient(channel).leave(cancel_unread=cancel_unread)
        save_identity(path, load_identity(path)._replace(run=None, pending=None))
    return Output(me, printable(f"{me.name} has left. `runbus-agent join` comes back under this name."))


def prompt(caller: LocalCaller) -> Output:
    """Show the guide, also to someone who has not joined, since it says how to."""
    try:
        mailbox = caller.mailbox()
        return _guide(mailbox.client, caller, _own_section(mailbox) if caller.spool else "")
    except Refusal as refusal:
        if refusal.code not in ("no-identity", "ambiguous-identity") or caller.chosen:
            raise
    with closing(HttpChannel(socket_path(state_dir()))) as channel:
        return _guide(MailClient(channel), caller)  # a public route


def _own_section(mailbox: Mailbox) -> str:
    """Return the guide's section on a launched agent's own job, if its launch names one."""
    me = mailbox.whoami()
    told = briefs.reminder(mailbox, me)
    return told and f"\n## You\n{verbs.introduction(me.name, me.label, me.run)}{told}\n"


def _guide(client: MailClient, context: Context, ending: str = "") -> Output:
    text = client.prompt(context.has())
    if templates := [f"{name} ({most} alive at most)" for name, most in context.may_launch().items()]:
        text += f"\nYour templates for `spawn`: {', '.join(templates)}.\n"
    text += ending
    return Output({"text": text}, printable(text).rstrip("\n"))


@contextmanager
def _locked(path: str) -> Generator[None, None, None]:
    """Lock an identity file, so that of two joins at once the second finds what the first made."""
    with explained(path):
        prepare(path)
        lock = os.open(
            f"{os.path.dirname(path)}/.{os.path.basename(path)}.lock", os.O_RDWR | os.O_CREAT, 0o600
        )
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)


def _address(identity: SavedIdentity, hub: Optional[str], path: str) -> str:
    """Return where to join. A token goes only to the address that issued it."""
    if hub is None:
        other_state = identity.hub.startswith("/") and os.environ.get("RUNBUS_STATE_DIR")
        hub = identity.hub if identity.token and not other_state else socket_path(state_dir())
    if not identity.token or hub == identity.hub:
        return hub
    try:
        me = _whoami(identity)
    except Unreachable:
        if identity.run is None:
            return hub
        cause = f"This session is {identity.name} at {identity.hub}, which does not answer."
        raise Refusal("other-hub", cause, f"To give that name up, delete {path}") from None
    if me and (me.uri or "").startswith(f"{hub}/"):
        return identity.hub
    if me and me.run:
        cause = f"This session is {identity.name} at {identity.hub}."
        remedy = "If that is the same hub, leave out --hub. If not, run `runbus-agent leave` first."
        raise Refusal("other-hub", cause, remedy)
    return hub


def _whoami(identity: SavedIdentity) -> Optional[Whoami]:
    """Ask the hub who this is. Return None if the token no longer works."""
    try:
        return mailbox_of(identity).whoami()
    except Refusal as refusal:
        if refusal.code != "unauthenticated":
            raise
        return None


def _finish_pending(path: str, address: str) -> None:
    """Repeat a join whose answer was lost, since it may have made a name and used up its invite."""
    pending = load_identity(path).pending
    if pending and pending["hub"] == address:
        try:
            _request_join(path, address, load(Join, pending["request"]), pending["key"])
        except Refusal as refusal:
            if _is_unknown(refusal):
                raise


def _join_if_needed(path: str, address: str, request: Join, key: str) -> SavedIdentity:
    identity = load_identity(path)
    me = _whoami(identity) if identity.token and identity.hub == address else None
    if me is None:
        facts = {"machine": os.uname().nodename, "project": os.path.basename(workspace()) or None}
        return _request_join(
            path, address, replace(request, profile=replace(request.profile or Profile(), **facts)), key
        )
    unchanged = me.run and request.run in (None, me.run, me.run_id) and request.label in (None, me.label)
    if request.invite or not unchanged:
        return _request_join(path, address, replace(request, token=identity.token), key)
    # Nothing is asked for that takes an invite.
    if request.profile != Profile():
        mailbox_of(identity).client.profile(request.profile)
    identity = identity._replace(run=me.run, label=me.label)
    save_identity(path, identity)
    return identity


def _request_join(path: str, address: str, request: Join, key: str) -> SavedIdentity:
    """Send a join and save the identity. The request and its key are on disk before they are sent."""
    before = load_identity(path)._replace(pending=None)
    with closing(HttpChannel(address)) as channel:
        save_identity(path, before._replace(pending={"hub": address, "key": key, "request": asdict(request)}))
        try:
            made = joined.join(channel, request, key=key)
        except Refusal as refusal:
            if refusal.code == "outcome-unknown":
                remedy = "Run the same join again; it will not make a second identity."
                raise Unreachable(refusal.code, f"The hub at {address} gave no answer.", remedy) from None
            if not _is_unknown(refusal):
                save_identity(path, before) if before.token else remove(path)
            raise
    identity = SavedIdentity(
        address, made.name, made.run, made.label, before.workspace or workspace(), made.token
    )
    save_identity(path, identity)
    return identity


def _is_unknown(refusal: Refusal) -> bool:
    return is_passing(refusal) or refusal.code == "internal"
