"""Types and checks for what the bus carries besides mail."""
