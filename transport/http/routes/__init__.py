"""The routes, by topic. Each states its `access`; the decisions live in the store and the actors."""
