"""What the controller and a node's helper exchange."""
