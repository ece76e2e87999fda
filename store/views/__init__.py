"""Read-only summaries for operators: concerns, events, feeds and boards."""
