"""Admitting a message: its request key, recipients, capacity and sequence number."""
