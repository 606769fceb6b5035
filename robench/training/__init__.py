"""`robench train` and `robench.train`: training a victim, or a defense's or attack's network."""
