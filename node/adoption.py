"""Tells a hub that is about to adopt this node what it holds. It changes no mail and no process."""

from contextlib import suppress
from typing import Optional

from ..rules.git.refs import read_refs
from ..rules.link.adoption import HeldCopy, HeldLaunch, HeldSend, ReadSpool, SpoolPage, Survey, Surveyed
from ..rules.link.checkouts import run_ref
from ..rules.link.launches import LaunchRecord
from ..rules.mail import Message, Sent
from ..rules.names import split_id
from ..rules.refusal import Refusal
from ..rules.shapes import load, parse
from .disk import FileBatch, entries, exists, read, read_json, read_text, status
from .engines.choice import process_of
from .git.layout import Checkout
from .greeting import adopter_path, home_of, is_in_use, refuse_a_copy, runners_in
from .layout import LaunchFolder, Spool, launches_in
from .spool import inbox
from .spool.outbox import item_at

_PAGE_FILES, _PAGE_BYTES = 2000, 512 * 1024  # JSON's escapes can make a page several times as large
_MESSAGE_BYTES = 256 * 1024
_DAMAGE = (OSError, Refusal, RecursionError)


def survey(node_dir: str, op: Survey) -> Surveyed:
    home = home_of(node_dir, op.hub, op.node)
    refuse_a_copy(home, op.node)
    held, unreadable = list[HeldLaunch](), list[str]()
    for launch in launches_in(home):
        if exists(launch.spool.path):
            try:
                held.append(_held(launch))
            except _DAMAGE:
                unreadable.append(launch.spool.agent)
    runs = entries(f"{home}/archive", missing_ok=True)
    archived = [agent for run in runs for agent in entries(f"{home}/archive/{run}")]
    adopter = read_text(adopter_path(home))
    return Surveyed(held, runners_in(home), archived, unreadable, adopter, op.challenge and is_in_use(home))


def _held(launch: LaunchFolder) -> HeldLaunch:
    # An agent can write its spool's record, so that one serves only if the agent never ran.
    record = read_json(LaunchRecord, launch.record if exists(launch.record) else launch.spool.record)
    head = None
    if checkout := Checkout.of(launch.spool.home, record):
        with suppress(Refusal):  # the store is not made yet
            head = read_refs(checkout.node_store, run_ref(record.run_id)).get(run_ref(record.run_id))
    process = process_of(launch)
    is_parked = read_text(launch.parked) == str(process.attempt)
    return HeldLaunch(record, process, exists(launch.stopped), head, is_parked)


def read_spool(node_dir: str, op: ReadSpool) -> SpoolPage:
    """Return the next deliveries and sends. The agent may read and send meanwhile."""
    spool = Spool.of(home_of(node_dir, op.hub, op.node), op.agent)
    page, size = SpoolPage([], [], [], [], None), 0
    for count, name in enumerate(name for name in _names(spool) if name > op.after):
        folder, _, stem = name.partition("/")
        try:
            size += (
                _add_copy(spool, stem, page) if folder == "inbox" else _add_send(spool, folder, stem, page)
            )
        except _DAMAGE:
            page.unreadable.append(name)
        if count >= _PAGE_FILES or size >= _PAGE_BYTES:
            return SpoolPage(page.copies, page.sends, page.emptied, page.unreadable, name)
    return page


def _names(spool: Spool) -> list[str]:
    """List deliveries as `inbox/<id>`, wherever they lie now, and sends by their folder and name."""
    files = (name for folder in (spool.inbox, spool.receipts, spool.kept) for name in entries(folder))
    ids = {name.rpartition(".")[0] for name in files if not name.endswith(".told")}
    names = {f"inbox/{each}" for each in ids if split_id(each)}
    for folder in ("outbox", "sent"):
        items = (name for name in entries(f"{spool.path}/{folder}") if name.endswith(".json"))
        names.update(f"{folder}/{name.removesuffix('.json')}" for name in items)
    return sorted(names)


def _add_copy(spool: Spool, message: str, page: SpoolPage) -> int:
    data: Optional[bytes] = None
    while data is None and (found := spool.find(message)):
        with suppress(FileNotFoundError):  # it moved on just now
            data = read(found[1], _MESSAGE_BYTES)
    if data:
        report = inbox.report_on(spool, FileBatch(spool.tmp), message)
        page.copies.append(HeldCopy(load(Message, parse(data)), report, exists(spool.wake(message))))
    elif data is not None:
        page.emptied.append(message)
    return len(data or b"")


def _add_send(spool: Spool, folder: str, name: str, page: SpoolPage) -> int:
    if not (item := item_at(f"{spool.path}/{folder}/{name}.json", name)):
        return 0
    result = spool.result(name)
    if exists(result) and not exists(f"{spool.sent}/{name}~2.json"):
        page.sends.append(HeldSend(item, read_json(Sent, result), status(result).st_mtime))
    else:  # it waits, or its name was used again and the result is another's
        page.sends.append(HeldSend(item))
    return len(item.data)
