"""The ways to start an agent. Each is one file here, with an `ENGINE`, and a line in `choice.py`."""
