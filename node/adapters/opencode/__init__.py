"""The adapter for OpenCode."""

from .adapter import OpenCode

ADAPTER = OpenCode
