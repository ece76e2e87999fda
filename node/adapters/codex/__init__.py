"""The adapter for Codex."""

from .adapter import Codex

ADAPTER = Codex
