"""Checks of a component against the contract of its kind. Nothing here imports pytest."""
