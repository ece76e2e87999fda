"""The controller process: start-up, logs, upkeep, and the commands that need it stopped."""
