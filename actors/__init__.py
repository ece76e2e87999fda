"""The controller's moving parts: store, run and node actors under a supervisor."""
