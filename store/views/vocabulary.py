"""The states and types that the console shows, so that it keeps no copy of them."""

from dataclasses import dataclass
from typing import get_args

from ...rules.body import RANKABLE, TYPES
from ...rules.limits import WARN_FROM
from ...rules.runtimes import AdapterName
from ...rules.states import DELIVERY_MOVES, FINAL, MEANINGS, RECEIVING
from ...rules.work.attachments import MAX_ATTACHMENTS
from . import audit_words

_TONES_AND_LABELS = {
    "host-stored": ("quiet", "stored on the hub"),
    "host-uncertain": ("warn", "on its way"),
    "node-stored": ("busy", "in its inbox"),
    "uncertain": ("warn", "hand-over unconfirmed"),
    "adapter-submitted": ("busy", "handed to its runtime"),
    "session-included": ("good", "in its session"),
    "tool-read": ("good", "read"),
    "failed": ("bad", "failed"),
    "cancelled": ("quiet", "cancelled"),
    "queued": ("busy", "waiting for the peer hub"),
    "delivered": ("good", "at the peer hub"),
}


@dataclass(frozen=True)
class DeliveryStateInfo:
    tone: str
    label: str
    meaning: str
    cancellable: bool


@dataclass(frozen=True)
class Vocabulary:
    """`warn_from` is the part of a limit from which the hub warns."""

    delivery_states: dict[str, DeliveryStateInfo]
    final_agent_states: tuple[str, ...] = FINAL
    receiving_agent_states: tuple[str, ...] = RECEIVING
    message_types: tuple[str, ...] = tuple(TYPES)
    rankable_types: tuple[str, ...] = RANKABLE
    adapters: tuple[str, ...] = get_args(AdapterName)
    audit_kinds: tuple[str, ...] = audit_words.KINDS
    warn_from: float = WARN_FROM
    most_attachments: int = MAX_ATTACHMENTS


VOCABULARY = Vocabulary(
    {
        state: DeliveryStateInfo(*_TONES_AND_LABELS[state], meaning, "cancelled" in DELIVERY_MOVES[state])
        for state, meaning in MEANINGS.items()
    }
)
