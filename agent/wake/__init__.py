"""Direct delivery to a joined Claude Code window."""
