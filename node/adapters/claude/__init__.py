"""The adapter for Claude Code."""

from .adapter import Claude

ADAPTER = Claude
