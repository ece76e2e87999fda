"""The commands. They are clients of the API."""
