"""Flows that move commits."""
