"""Giving a node the values of a run's templates' variables."""

from dataclasses import field
from typing import Any, Optional

from ..frozen import frozen
from .wire import Op


@frozen
class Values:
    """One template's variables, as `Start` has a launch's."""

    env: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    local_env: Optional[dict[str, str]] = field(default=None, repr=False)


@frozen
class KeepTemplates(Op[None]):
    """Keep these values, by template, in place of all that the node holds for the run. Safe to repeat."""

    run: str
    values: dict[str, Values]


OPS: dict[str, Any] = {"KeepTemplates": KeepTemplates}
