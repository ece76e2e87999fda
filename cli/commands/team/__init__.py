"""init, up and down: a team from one file."""
