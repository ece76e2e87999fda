"""The web console's files, which the controller serves with no build step."""
