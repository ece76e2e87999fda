"""Every request that a node's helper serves, by name."""

from typing import Any

from . import commits, landings, saves, templates, transfer, wire

OPS: dict[str, Any] = wire.OPS | transfer.OPS | commits.OPS | landings.OPS | saves.OPS | templates.OPS
