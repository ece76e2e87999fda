"""Adoption: bringing the store up to what a node holds beyond it."""
