"""Threat models: their limits, how each is measured, and the way back inside them."""
