"""Routes for what the bus carries besides mail."""
