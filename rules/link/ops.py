"""Every request that a node's helper serves, by name."""

from typing import Any

from . import (
    adoption,
    archives,
    checks,
    commits,
    greeting,
    landings,
    launches,
    saves,
    templates,
    transfer,
    wire,
)

_FEATURES = (
    adoption,
    archives,
    checks,
    commits,
    greeting,
    landings,
    launches,
    saves,
    templates,
    transfer,
    wire,
)
OPS: dict[str, Any] = {name: op for feature in _FEATURES for name, op in feature.OPS.items()}
