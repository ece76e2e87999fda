"""Mail between hubs, over ActivityPub."""
