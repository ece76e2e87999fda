"""The agent's kit: its verbs, tools and guide. Standard library only; Python 3.9."""
