"""`task claim` and `task done`, which also move code in a run with a repository."""

import time
from typing import Optional

from ..client import tasks
from ..client.mail import LONGEST_POLL
from ..rules.operations.mail import LONGEST_TOOL_WAIT
from ..rules.operations.tasks import TASK_SHOW
from ..rules.refusal import Refusal
from ..rules.shapes import encode
from ..rules.text.wrapper import one_line, printable, wrap_content
from ..rules.work.tasks import NEEDS_COMMIT, NO_TASK, Claim, in_full, status
from .caller import Context, HttpCaller, LocalCaller
from .mailbox.mailbox import Mailbox, Output, is_passing
from .mailbox.request_keys import write_once

_STATUS_SECONDS = 120


def claim(context: Context, task: Optional[str], wait: float, key: Optional[str]) -> Output:
    """Claim a task. A tool's wait is bounded, and finding none is no error, which runtimes would count."""
    mailbox = context.mailbox()
    deadline = time.monotonic() + (min(wait, LONGEST_TOOL_WAIT) if context.is_tool else wait)

    def take(key: str) -> Claim:
        won = tasks.claim(mailbox.client, task, key=key)
        if won.has_repository and isinstance(context, LocalCaller) and not context.spool:
            _fetch(context, won)
        return won

    while True:
        try:
            won, _ = write_once(mailbox, encode(["task claim", task, key]), key, context.cancelled, take)
        except Refusal as refusal:
            if refusal.code == "not-owner" and key is None:
                continue  # it repeated an unanswered claim that has ended since, and now gets a new key
            if refusal.code != NO_TASK:
                raise
            if _becomes_ready(context, mailbox, task, deadline):
                continue
            if context.is_tool:
                return Output(None, printable(refusal.message))
            raise
        return Output(won, printable(f"{in_full(won)}\n{_advice(context, won)}"))


def done(context: Context, task: str, text: Optional[str], commit: Optional[str]) -> Output:
    """Finish a task. The hub does so when its landing ends, even if this call has given up by then."""
    mailbox = context.mailbox()
    try:
        finished = tasks.done(mailbox.client, task, text, commit)
    except Refusal as refusal:
        if refusal.code != NEEDS_COMMIT or isinstance(context, HttpCaller):
            raise
        return _land(context, mailbox, task, text)
    return Output(finished, printable(status(finished)))


def _becomes_ready(context: Context, mailbox: Mailbox, task: Optional[str], deadline: float) -> bool:
    while (left := deadline - time.monotonic()) > 0 and not context.cancelled():
        if tasks.next_claim(mailbox.client, task, wait=round(min(left, LONGEST_POLL), 3)):
            return not context.cancelled()
    return False


def _fetch(context: LocalCaller, won: Claim) -> None:
    """Bring a joined agent's clone up to date for its claim."""
    from .clone.transfers import find, opened

    try:
        identity = context.identity()
        with opened(identity, find(identity)) as clone:
            clone.fetch(won.saved, task=won if won.saved else None)
    except Refusal as refusal:
        if is_passing(refusal):
            raise
        cause = f"Task {won.id} is yours, but its code was not fetched. {refusal.message}"
        raise Refusal(refusal.code, cause, f"Then claim {won.id} again, or else release it.") from None


def _advice(context: Context, won: Claim) -> str:
    steps: list[str] = []
    if won.has_repository and not isinstance(context, HttpCaller):
        steps.append("Begin with `git merge runbus/main`, and commit before you finish.")
        if won.saved:
            look = f"git diff runbus/main...{won.saved[:12]}"
            steps.append(f"See the saved work with `{look}`, and take only what belongs to this task.")
    steps.append(f"End it with `task done {won.id}`, or `task fail {won.id}` and the reason.")
    if won.unsaved:
        steps.append(f"Some of the earlier work may be missing:\n{wrap_content({'cause': won.unsaved})}")
    return " ".join(steps)


def _land(context: LocalCaller, mailbox: Mailbox, task: str, text: Optional[str]) -> Output:
    from . import landings
    from .commits import finished_commit, repository_of, uncommitted

    git = repository_of(context)
    tip = finished_commit(git, "HEAD")
    if (changed := uncommitted(git, _STATUS_SECONDS)) is None:
        cause = "The task is not done, since git could not say whether all your changes are committed."
        raise Refusal("uncommitted", cause, "Check that `git status` works, and repeat this.")
    if changed:
        cause = f"The task is not done, since you have uncommitted changes, as in {one_line(changed[:5])}."
        raise Refusal("uncommitted", cause, "Commit or remove them, and repeat this.")
    if not context.spool:
        from .clone.transfers import opened

        with opened(context.identity(), git) as clone:
            clone.supply(tip)
    tasks.done(mailbox.client, task, text, tip)
    try:
        landed = landings.land(context, tip, None)
    except Refusal as refusal:
        if is_passing(refusal) or refusal.code == "timeout":
            remedy = "The task is done if that lands. Repeat `task done` to wait for it."
            raise type(refusal)(refusal.code, refusal.message, remedy) from None
        cause = "The task is not done. Once the following is put right, repeat `task done`."
        raise Refusal(refusal.code, cause, refusal.message) from None
    now = mailbox.client.call(TASK_SHOW, task=task)
    if landed.document and (now.state, now.owner) != ("done", mailbox.whoami().name):
        raise Refusal("not-owner", f"{landed.text} But the task was no longer yours.", status(now))
    return landed._replace(document=now, text=f"{landed.text}\n{printable(status(now))}")
