"""The adapter for agents that speak the Agent Client Protocol, such as Gemini CLI."""

from .adapter import Acp

ADAPTER = Acp
