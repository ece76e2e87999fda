"""Launched and joined agents, and the exchanges with their spools."""
