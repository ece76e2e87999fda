"""The SQLite file: its schema, and every query and write."""
