"""Commands for what the bus carries besides mail."""
