"""The helper's work on one agent's spool: its inbox, outbox and API calls."""
