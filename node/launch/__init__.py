"""An agent's processes: their environment, terminal, output and end."""
