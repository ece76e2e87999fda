"""The result of one check by `runbus doctor`."""

from dataclasses import dataclass
from typing import Literal, Optional


@dataclass(frozen=True)
class Check:
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    fix: Optional[str] = None
