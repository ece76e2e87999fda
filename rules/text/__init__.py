"""Text for people, models and the search index."""
