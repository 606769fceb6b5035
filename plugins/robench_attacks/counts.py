"""How many points an attack changes."""


def allowed(asked: int | None, limit: int | None, usual: int = 0) -> int:
    """As many as were asked for and the threat's limit allows; `usual` if neither is given."""
    return min((count for count in (asked, limit) if count is not None), default=usual)
