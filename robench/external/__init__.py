"""Scoring clouds that other code made: read them, find their clean clouds, and replay them."""
