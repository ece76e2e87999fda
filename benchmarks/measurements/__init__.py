"""The measurements, and the agents that they launch."""
