"""Runs, and what blocks closing one."""
