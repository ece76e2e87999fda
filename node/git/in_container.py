"""The program of a short-lived container, which serves one request on an agent's repository."""

import os
import signal
import sys

from ...rules.git.refs import held, set_refs
from ...rules.link.commits import FindCommits, PackCommits, TakeCommits
from ...rules.link.ops import OPS
from ...rules.link.saves import RemoveCheckout
from ...rules.refusal import Refusal
from ...rules.shapes import encode, load, parse
from . import commits, removal
from .contained import SECONDS, Reply, Request
from .layout import Checkout


def main() -> None:
    for each in (signal.SIGTERM, signal.SIGALRM):  # a container's first process ignores them otherwise
        signal.signal(each, lambda number, _frame: os._exit(128 + number))
    signal.alarm(SECONDS)  # its helper may be gone
    try:
        reply = Reply(encode(_serve(load(Request, parse(sys.stdin.buffer.read())))).decode())
    except Refusal as refusal:
        reply = Reply(refusal.message, refusal.code)
    except OSError as error:
        reply = Reply(f"In the agent's image: {error}.", "node-error")
    sys.stdout.buffer.write(encode(reply))


def _serve(request: Request) -> object:
    op, home, record = load(OPS[request.op], parse(request.args.encode())), request.home, request.record
    if isinstance(op, FindCommits):
        return held(commits.repository_of(home, record), op.commits)
    if isinstance(op, TakeCommits):
        commits.store_pack(git := commits.repository_of(home, record), op, request.packs)
        set_refs(git, op.refs)
        return True
    if isinstance(op, PackCommits):
        return commits.pack_from(commits.repository_of(home, record, to_read=True), op, request.packs)
    checkout = Checkout.of(home, record)
    assert checkout
    if isinstance(op, RemoveCheckout):
        return removal.set_aside(checkout, op, lambda: None)
    return removal.save(checkout, op)
