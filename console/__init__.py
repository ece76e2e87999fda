"""The web console's files, which the controller serves as they are."""
