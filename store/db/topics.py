"""What a commit can announce. A topic says only that something changed; listeners read the rest."""

EVENTS = "events"  # every commit that changed a row
AGENTS = "agents"  # the state of an agent, or of a node
BRANCHES = "branches"  # a run's branch moved
CAPACITY = "capacity"  # capacity was freed
CONCERNS = "concerns"  # a concern began that must be stored, and so notified, at once
CREDENTIALS = "credentials"  # a token stopped working, or its agent changed runs
FEDERATION = "federation"  # its switch, its peers or the public URL
LANDINGS = "landings"  # a landing was asked for, or took a step
NOTIFICATIONS = "notifications"  # the notification targets, or their queues
RUNS = "runs"  # a run was made, closed or archived
SAVES = "saves"  # a save of a checkout was asked for, or served
TASKS = "tasks"  # a task became ready or ended, or an agent may now be woken for one
USAGE = "usage"  # a model call was counted


def mailbox(name: str) -> str:
    """Return the topic of anything for this participant: mail, a cancel, or a step for its node."""
    return f"mailbox:{name}"


def grant(name: str) -> str:
    """Return the topic of a change to the terms on which this agent's outbox is judged."""
    return f"grant:{name}"


def peer(origin: str) -> str:
    """Return the topic of mail that was queued for this peer."""
    return f"peer:{origin}"
