"""Peer hubs, and the mail to and from them."""
