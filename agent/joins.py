"""Coming onto the bus and leaving it. The token goes from the hub to the identity file, and nowhere else."""

import fcntl
import os
from collections.abc import Generator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from typing import Optional

from ..client import joined
from ..client.channel import Unreachable
from ..client.home import socket_path, state_dir
from ..client.http import HttpChannel
from ..client.mail import MailClient
from ..node.disk import remove
from ..rules.draft import check_key, new_key
from ..rules.joining import Join
from ..rules.refusal import Refusal
from ..rules.roster import Profile, Whoami
from ..rules.shapes import load
from ..rules.text.wrapper import printable
from . import verbs
from .caller import LocalCaller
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
from .mailbox.mailbox import is_passing


def join(caller: LocalCaller, purpose: Optional[str], **flags: Optional[str]) -> verbs.Output:
    before = None if caller.spool else load_identity(caller.file(flags["label"])).run
    if caller.spool:
        mailbox = caller.mailbox()
        verbs.check_place(mailbox.whoami(), flags["run"], flags["label"])
        if purpose is not None:
            verbs.profile(mailbox, purpose=purpose)
    else:
        mailbox = mailbox_of(enrol(caller, purpose=purpose, **flags))
    me = mailbox.whoami()
    behind = printable(f"\n\nYour earlier mail stays behind in the run {before}.")
    return verbs.Output(me, verbs.welcome(mailbox, me) + behind * (before not in (None, me.run)))


def enrol(
    caller: LocalCaller,
    *,
    hub: Optional[str] = None,
    invite: Optional[str] = None,
    run: Optional[str] = None,
    label: Optional[str] = None,
    purpose: Optional[str] = None,
    cancel_unread: object = False,
    key: Optional[str] = None,
) -> SavedIdentity:
    if hub is not None and hub.startswith("/"):
        raise Refusal("usage", "--hub takes a URL.", "For a hub of this account, set RUNBUS_STATE_DIR.")
    request = Join(invite, run, label, Profile(purpose), cancel_unread=bool(cancel_unread))
    path = caller.file(label)
    with _alone(path):
        address = _address(load_identity(path), hub and hub.rstrip("/"), path)
        _finish_pending(path, address)
        identity = _enrol(path, address, request, new_key() if key is None else check_key(key))
        if caller.chosen and (session := caller.session()):
            own_folder()
            attach(session, path)
    caller.file(label)  # ties the session's other marks to the file
    return identity


def leave(caller: LocalCaller, cancel_unread: bool) -> verbs.Output:
    if caller.spool:
        remedy = "Exit, or ask an operator to stop you."
        raise Refusal("forbidden", "A launched agent is in its run for life.", remedy)
    identity, path = caller.identity(), caller.file()
    with _alone(path), closing(HttpChannel(identity.hub, identity.token)) as channel:
        me = joined.JoinedClient(channel).leave(cancel_unread=cancel_unread)
        save_identity(path, load_identity(path)._replace(run=None, pending=None))
    return verbs.Output(me, printable(f"{me.name} has left. `runbus-agent join` comes back under this name."))


def prompt(caller: LocalCaller) -> verbs.Output:
    """It says how to join, so it also serves someone who has not."""
    try:
        return verbs.prompt(caller.mailbox().client)
    except Refusal as refusal:
        if refusal.code not in ("no-identity", "ambiguous-identity") or caller.chosen:
            raise
    with closing(HttpChannel(socket_path(state_dir()))) as channel:
        return verbs.prompt(MailClient(channel))  # a public route


@contextmanager
def _alone(path: str) -> Generator[None, None, None]:
    """Of two joins at once, the second finds what the first made."""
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
    """Where to join. A token goes only to the address that issued it."""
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
    """None once the token no longer works."""
    try:
        return mailbox_of(identity).whoami()
    except Refusal as refusal:
        if refusal.code != "unauthenticated":
            raise
        return None


def _finish_pending(path: str, address: str) -> None:
    """A join whose answer was lost may have made a name, and used up its invite."""
    pending = load_identity(path).pending
    if pending and pending["hub"] == address:
        try:
            _ask(path, address, load(Join, pending["request"]), pending["key"])
        except Refusal as refusal:
            if _is_unknown(refusal):
                raise


def _enrol(path: str, address: str, request: Join, key: str) -> SavedIdentity:
    identity = load_identity(path)
    me = _whoami(identity) if identity.token and identity.hub == address else None
    if me is None:
        facts = {"machine": os.uname().nodename, "project": os.path.basename(workspace()) or None}
        return _ask(
            path, address, replace(request, profile=replace(request.profile or Profile(), **facts)), key
        )
    unchanged = me.run and request.run in (None, me.run, me.run_id) and request.label in (None, me.label)
    if request.invite or not unchanged:
        return _ask(path, address, replace(request, token=identity.token), key)
    # Nothing is asked for that takes an invite.
    if request.profile != Profile():
        mailbox_of(identity).client.profile(request.profile)
    identity = identity._replace(run=me.run, label=me.label)
    save_identity(path, identity)
    return identity


def _ask(path: str, address: str, request: Join, key: str) -> SavedIdentity:
    """The key is on disk before the hub hears it."""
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
