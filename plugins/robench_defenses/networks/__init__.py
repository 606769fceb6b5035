"""The learnt parts of defenses, and their training."""
