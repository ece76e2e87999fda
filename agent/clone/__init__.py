"""A joined agent's own clone: sending commits from it, receiving into it, and checking its landings."""
