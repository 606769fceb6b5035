"""A threat's text, read without torch."""

from math import isfinite

COUNTS = ("moved", "added", "dropped")
NAMES = (
    *("linf", "shift", "l2", "total_shift", "chamfer", "hausdorff"),
    *(*COUNTS, "unbounded", "queries", "targeted"),
)
_WORDS = ("unbounded", "targeted")


def limits_of(threat: str) -> dict[str, float]:
    """Each limit's size, in robench's order; a word counts as 1."""
    found = {}
    for part in threat.split(","):
        name, _, size = (text.strip() for text in part.partition("="))
        if name not in NAMES or name in found:
            raise ValueError(f"'{name}' is no limit, or is given twice")
        found[name] = 1.0 if name in _WORDS else float(size)
        if not (isfinite(found[name]) and found[name] >= 0):
            raise ValueError(f"{name}={size} is no size")
    return {name: found[name] for name in NAMES if name in found}


def spelled(threat: str) -> str:
    """As a run writes it. Another spelling of one threat would get a board of its own."""
    return ",".join(
        name if name in _WORDS else f"{name}={size}".removesuffix(".0")
        for name, size in limits_of(threat).items()
    )


def is_ranked(threat: str) -> bool:
    limits = limits_of(threat)
    return "unbounded" not in limits and ("chamfer" not in limits or "hausdorff" in limits)


def measure_of(threat: str) -> str:
    """The distance or count by which attacks under this threat are compared."""
    limits = limits_of(threat)
    known = ("dropped", "added", "l2", "linf", "chamfer", "hausdorff", "moved")
    return next((name for name in known if limits.get(name)), "l2")
