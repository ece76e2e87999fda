"""The commands of the controller's own account. Only these load the server."""
