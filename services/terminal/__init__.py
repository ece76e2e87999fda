"""An agent's terminal for clients that emulate none."""
