"""Stored messages and their deliveries: inboxes, listings, search and wakes."""
