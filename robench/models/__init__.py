"""A user's own network as a victim, with no plugin."""
