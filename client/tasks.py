"""Claiming and finishing tasks. For the rest, pass an operation of `rules.operations.tasks` to `call`."""

from typing import Optional

from ..rules.operations.tasks import TASK_DONE
from ..rules.roster import OWN_RUN
from ..rules.shapes import load
from ..rules.work.tasks import Claim, NewClaim, Task
from .mail import MailClient, route


def claim(client: MailClient, task: Optional[str] = None, *, key: Optional[str] = None) -> Claim:
    """Claim this task or the next. A repeat with the same `key` gets the same one."""
    return load(Claim, client.channel.call("POST", route("runs", OWN_RUN, "claims"), NewClaim(task), key=key))


def next_claim(client: MailClient, task: Optional[str] = None, *, wait: float = 0) -> Optional[Task]:
    """Return the task that a claim would get, and wait up to `wait` seconds for there to be one."""
    path = route("runs", OWN_RUN, "claims", "next", task=task, wait=wait)
    found = client.channel.call("GET", path, wait=wait)
    return None if found is None else load(Task, found)


def done(client: MailClient, task: str, text: Optional[str] = None, commit: Optional[str] = None) -> Task:
    """Finish a task, or queue the landing of `commit` that finishes it. It is safe to repeat."""
    return client.call(TASK_DONE, task=task, text=text, commit=commit)
