"""The library that the demo's team is to write."""
