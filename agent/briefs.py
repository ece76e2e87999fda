"""What an agent is reminded of at its start and after each compaction: its brief, its lead and its tasks."""

import time
from typing import Optional

from ..rules.refusal import Refusal
from ..rules.roster import Whoami
from ..rules.text.wrapper import printable
from .mailbox.mailbox import Mailbox, never

CLAIMS_SECONDS = 2
_MOST_CLAIMS = 5


def brief(me: Whoami) -> Optional[str]:
    """Return what the agent's launch says of its job. That is on its node, so it needs no hub."""
    lines = (
        me.lead and f"Your lead is {me.lead}.",
        me.takes_tasks and "You take tasks from the run's list, with `runbus-agent task claim`.",
        me.brief and f"Your brief, from the operator:\n{me.brief}",
    )
    return printable("\n".join(line for line in lines if line)) or None


def claims(mailbox: Mailbox, name: str, heading: str = "You have claimed:") -> Optional[str]:
    """Return the agent's claimed tasks, with their titles wrapped, or say that the hub did not tell."""
    from ..rules.operations.tasks import TASK_LIST
    from ..rules.work.tasks import line
    from .mailbox.spool_channel import Abandoned
    from .mailbox.spool_mailbox import SpoolMailbox

    client = mailbox.client
    if isinstance(mailbox, SpoolMailbox):
        client = mailbox.client_until(never, time.monotonic() + CLAIMS_SECONDS)
    try:
        own = [task for task in client.call(TASK_LIST, in_state="claimed") if task.owner == name]
    except (Abandoned, Refusal):
        return "The hub did not say whether you have claimed a task. `runbus-agent task list` tells."
    if not own:
        return None
    more = [f"and {len(own) - _MOST_CLAIMS} more"] * (len(own) > _MOST_CLAIMS)
    advice = "`runbus-agent task show ID` gives a task in full, and `task done ID` finishes it."
    return "\n".join([heading, *map(line, own[:_MOST_CLAIMS]), *more, advice])


def reminder(mailbox: Mailbox, me: Whoami) -> str:
    """Return the brief and the claims, to follow other text. With no brief, the hub is not asked."""
    told = brief(me)
    return "".join(f"\n{each}" for each in (told, claims(mailbox, me.name)) if each) if told else ""
