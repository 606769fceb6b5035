"""How many points an attack changes."""


def allowed(asked: int | None, limit: int | None, default: int = 0) -> int:
    """The smaller of the option and the threat's limit, or `default` if neither is given."""
    return min((count for count in (asked, limit) if count is not None), default=default)
