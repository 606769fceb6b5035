"""What every other part builds on. Nothing here imports torch."""
