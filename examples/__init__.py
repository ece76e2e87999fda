"""Small agents that do real work through `runbus-agent`."""
