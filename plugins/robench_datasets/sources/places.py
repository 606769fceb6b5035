"""Moved to `robench.io`."""

from robench.io import FilePath as Place
from robench.io import reading

__all__ = ["Place", "reading"]
