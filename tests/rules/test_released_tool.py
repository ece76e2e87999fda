"""The hub says nothing that a running agent's released tool would refuse.

That tool ignores a field that it does not know, but a value that it does not know makes it hide the mail,
or fail the whole call. An agent keeps its tool for life, so a released field can gain no value.
"""

from typing import Literal, get_args, get_origin, get_type_hints

import pytest

from runbus.rules.mail import Message, Receipt, Sent
from runbus.rules.roster import Agent, Whoami
from runbus.rules.wakes import Due

TYPES = "finding rank question answer handoff note cost"
DELIVERY_STATES = (
    "host-stored host-uncertain node-stored uncertain adapter-submitted session-included tool-read failed "
    "cancelled queued delivered"
)
KINDS = "launched joined operator remote"
ROLES = "agent host admin"

# Every choice in what the tool of commit 871d0dc loads from its spool or from an answer. Never add to these.
# `Whoami.scopes` is not here, since an agent's is always empty.
ACCEPTED = [
    (Message, "type", TYPES),
    (Due, "next.type", TYPES),
    (Due, "unproved.type", TYPES),
    (Sent, "deliveries.state", DELIVERY_STATES),
    (Receipt, "state", DELIVERY_STATES),
    (Agent, "state", "starting ready suspended unknown exited stopping stopped lost left"),
    (Agent, "kind", KINDS),
    (Agent, "role", ROLES),
    (Agent, "presence", "idle busy approval running active away unreachable gone"),
    (Whoami, "kind", KINDS),
    (Whoami, "role", ROLES),
]
# Values that only operators are sent. tests/services/test_turns.py shows that for each route.
WITHHELD = {(Agent, "presence"): {"error"}}


def values(kind, path):
    """The values that today's type allows at this path, through lists and unions."""
    if get_origin(kind) is Literal:
        return set(get_args(kind))
    if parts := get_args(kind):
        return set().union(*(values(part, path) for part in parts if part is not type(None)))
    return values(get_type_hints(kind)[path[0]], path[1:]) if path else {f"any {kind.__name__}"}


@pytest.mark.parametrize(
    ("kind", "path", "accepted"), ACCEPTED, ids=[f"{k.__name__}.{p}" for k, p, _ in ACCEPTED]
)
def test_a_field_that_the_released_tool_reads_has_no_new_value(kind, path, accepted):
    new = values(kind, path.split(".")) - set(accepted.split()) - WITHHELD.get((kind, path), set())
    assert not new, (
        f"A running agent's released tool refuses {sorted(new)} in {kind.__name__}.{path}. Keep the nearest "
        "released value in this field, and put the new one in a new optional field, which that tool ignores."
    )
