"""Data that ships with robench: dataset cards, checkpoints and suites."""
