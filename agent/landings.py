"""`land`: ask for a landing, wait for it, and word its outcome."""

import time
from typing import Optional

from ..client import landings
from ..client.channel import NotSent
from ..rules.git.runner import Git
from ..rules.operations.mail import TOOL_WAIT_SECONDS
from ..rules.refusal import Refusal
from ..rules.roster import OWN_RUN
from ..rules.text.phrases import counted
from ..rules.text.wrapper import one_line
from ..rules.work.code import no_repository
from ..rules.work.landings import Landing, NewLanding, outcome, refusal_of
from .caller import Context, HttpCaller, LocalCaller
from .commits import finished_commit, half_done, repository_of, uncommitted
from .mailbox.mailbox import Mailbox, Output, is_passing

_NAMED = 5
_GOES_ON = "It goes on. Land the same commit again to wait for it, or else its outcome comes as a notice."


def land(context: Context, ref: Optional[str], timeout: Optional[float]) -> Output:
    """Land a commit. A tool's wait is bounded, and its time-out is no error, which runtimes would count."""
    if isinstance(context, HttpCaller):
        remedy = "Run `runbus-agent land` in your clone."
        raise Refusal("unsupported", "The hub's own MCP server cannot reach your commits.", remedy)
    mailbox = context.mailbox()
    if context.spool and not context.has_run_repository():
        raise no_repository(mailbox.whoami().run or "")
    git = repository_of(context)
    tip = finished_commit(git, ref or "HEAD")
    (left_out, is_dirty), stale = _left_out(git), ""
    landing = _outcome(context, mailbox, git, tip, TOOL_WAIT_SECONDS if context.is_tool else timeout)
    if landing.is_open:
        if context.is_tool:
            return Output(None, f"{outcome(landing)} {_GOES_ON} {left_out}".rstrip())
        raise Refusal("timeout", outcome(landing), f"{_GOES_ON} {left_out}".rstrip())
    if not context.spool:
        from .clone.landings import update_branch

        stale = update_branch(context.identity(), git)
    if not context.cancelled():
        landings.mark_seen(mailbox.client, landing)
    notes = f"{left_out} {stale}".strip()
    if refusal := refusal_of(landing):
        raise Refusal(refusal.code, f"{refusal.message}\n{notes}".rstrip())
    if landing.state == "contained" and is_dirty:
        raise Refusal("uncommitted", outcome(landing), f"{left_out} Commit them, and land again.")
    return Output(landing, f"{outcome(landing)}\n{notes}".rstrip(), aside=notes)


def _outcome(context: LocalCaller, mailbox: Mailbox, git: Git, tip: str, timeout: Optional[float]) -> Landing:
    """Ask for the landing, and return it once it has ended or time is up."""
    began = time.monotonic()
    wait = landings.POLL_SECONDS if timeout is None else min(timeout, landings.POLL_SECONDS)
    try:
        if context.spool:
            landing = landings.ask(mailbox.client, OWN_RUN, NewLanding(tip), wait=wait)
        else:
            from .clone.landings import ask

            landing = ask(context.identity(), mailbox.client, git, tip)
    except NotSent as refusal:
        cause = f"The hub cannot be reached, so the request to land {tip[:12]} was not sent."
        raise NotSent(refusal.code, cause, "Land it again later.") from None
    except Refusal as refusal:
        if not is_passing(refusal):
            raise
        cause = f"The hub could not answer, so it is unknown whether {tip[:12]} has landed or is queued."
        raise type(refusal)(refusal.code, cause, "Land it again later; it will not land twice.") from None
    left = None if timeout is None else began + timeout - time.monotonic()
    return landings.follow(mailbox.client, landing, left, stop=context.cancelled)


def _left_out(git: Git) -> tuple[str, bool]:
    """Return a sentence on uncommitted changes, if it is called for, and whether there surely are some."""
    if note := half_done(git):
        return f"{note} What it has done so far is not landed.", False
    if (paths := uncommitted(git)) is None:
        return "Uncommitted changes, if you have any, are not landed.", False
    named = f"{counted(len(paths), 'path')}: {one_line(paths[:_NAMED])}" + " and more" * (len(paths) > _NAMED)
    return f"Uncommitted changes are not landed. You have some in {named}." * bool(paths), bool(paths)
