"""What operators watch: concerns, events, feeds and boards. Only `concern_rows` writes."""
