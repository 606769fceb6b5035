"""Formatting counts for messages."""


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return a count with its noun, as in `1 cell` and `1,000 cells`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
