"""A joined agent's saved token, and the runtime session that it belongs to."""
