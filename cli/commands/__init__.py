"""The operator's commands that work through the API."""
