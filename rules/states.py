"""Every state of a delivery and of an agent, and the moves between them.

Reports can be repeated and can arrive late, so a move that a table does not list is ignored.
"""

from typing import Literal

DeliveryState = Literal[
    "host-stored",
    "host-uncertain",
    "node-stored",
    "uncertain",
    "adapter-submitted",
    "session-included",
    "tool-read",
    "failed",
    "cancelled",
    "queued",
    "delivered",
]
AgentState = Literal[
    "starting", "ready", "suspended", "unknown", "exited", "stopping", "stopped", "lost", "left"
]  # fmt: skip
NodeState = Literal[
    "connecting", "connected", "unreachable", "needs-login", "key-changed", "diverged", "lost"
]  # fmt: skip
RunState = Literal["open", "closed"]

SUBMITTED = ("uncertain", "adapter-submitted", "session-included")
_ENDED_UNSUBMITTED = ("tool-read", "cancelled", "failed")

DELIVERY_MOVES: dict[str, tuple[str, ...]] = {
    "host-stored": ("host-uncertain", *SUBMITTED, *_ENDED_UNSUBMITTED),
    # The one way back: the node's word that it never held the item.
    "host-uncertain": ("host-stored", "node-stored", *SUBMITTED, *_ENDED_UNSUBMITTED),
    "node-stored": (*SUBMITTED, *_ENDED_UNSUBMITTED),
    "uncertain": ("adapter-submitted", "session-included", "failed"),
    "adapter-submitted": ("session-included",),
    "queued": ("delivered", "failed", "cancelled"),
    "session-included": (),
    "tool-read": (),
    "failed": (),
    "cancelled": (),
    "delivered": (),
}
RESOLVED = tuple(state for state, moves in DELIVERY_MOVES.items() if not moves)
UNREAD = ("host-stored", "host-uncertain", "node-stored")

MEANINGS: dict[str, str] = {
    "host-stored": "committed on the controller",
    "host-uncertain": "an exchange began; the node has not confirmed",
    "node-stored": "durable in the node's inbox",
    "uncertain": "submission to the runtime began; no durable acknowledgement",
    "adapter-submitted": "the runtime accepted it; inclusion is not proved",
    "session-included": "the runtime shows this delivery in its session",
    "tool-read": "the recipient's tool read it",
    "failed": "refused",
    "cancelled": "withdrawn before any read or submission",
    "queued": "waiting for a peer hub",
    "delivered": "the peer hub accepted it",
}

_RUNNING = ("starting", "ready", "suspended", "unknown")

AGENT_MOVES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_RUNNING, (*_RUNNING, "exited", "stopping", "lost", "left")),
    "exited": ("starting", "stopping", "lost"),
    "stopping": ("stopped", "lost"),
    "stopped": (),
    "lost": (),
    "left": (),
}
FINAL = tuple(state for state, moves in AGENT_MOVES.items() if not moves)
# An exited agent still takes mail, because it can be resumed.
RECEIVING = (*_RUNNING, "exited")
GONE = ("exited", *FINAL)
