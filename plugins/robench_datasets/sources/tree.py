"""Moved to `robench.io`."""

from robench.io import Tree

__all__ = ["Tree"]
