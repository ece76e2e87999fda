"""Who is on the bus: names, tokens, members of runs, and nodes."""
