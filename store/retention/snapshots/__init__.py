"""Snapshots of a working hub: writing one, the record of those written, and removing old ones."""
