"""The actors: store, run, node and peer, under a supervisor."""
