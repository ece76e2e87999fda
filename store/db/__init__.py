"""The database itself: connections, tables, the state folder, and what every write shares."""
