"""The retention flows under one name."""

from .archival import archive
from .finishing import finish, plan
from .history import retire_history
from .pulling import pull

__all__ = ["archive", "finish", "plan", "pull", "retire_history"]
