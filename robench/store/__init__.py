"""A run folder: a manifest, and blocks of results. Nothing here imports torch."""
