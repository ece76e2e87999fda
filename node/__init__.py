"""What runs on a node: the helper, each agent's runner, and the adapters. Python 3.9, nothing installed."""
