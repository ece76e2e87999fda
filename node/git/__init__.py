"""A node's repositories and checkouts."""
