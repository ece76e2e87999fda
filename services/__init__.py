"""Flows that span several actors, and the controller through which routes reach them."""
