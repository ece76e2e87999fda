"""How the controller meets the world: SSH to nodes, HTTP to clients."""
