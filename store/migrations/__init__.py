"""Numbered SQL files. A released one never changes."""
