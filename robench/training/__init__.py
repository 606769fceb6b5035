"""Training a victim: `robench train` and `robench.train`."""
