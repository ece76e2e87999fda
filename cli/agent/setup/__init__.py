"""`runbus-agent setup`: adding the bus to a runtime's settings."""
