"""Concerns, events, feeds and boards for operators. Only `concern_rows` and `notifications` write."""
