"""Tells each notification target of each concern: when (`sending`), in what words, and by what program."""
