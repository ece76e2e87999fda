"""`runbus-agent`, the agent's tool. Standard library only; Python 3.9."""
