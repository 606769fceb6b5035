"""When a vote over random subsets cannot be turned (Liu, Jia, Gong, CVPR 2021)."""

from collections.abc import Sequence
from math import comb, inf

from scipy.special import betaincinv

from robench import Threat

# The chance that a certificate is wrong.
_RISK = 1e-4


def least_lead(counts: Sequence[int]) -> float:
    """A lower bound on the leading class's share less any other's, after Clopper and Pearson."""
    total, risk = sum(counts), _RISK / len(counts)
    first, second = sorted([*counts, 0], reverse=True)[:2]
    low = betaincinv(first, total - first + 1, risk)
    return float(low - min(betaincinv(second + 1, total - second, 1 - risk), 1 - low))


def most_sway(threat: Threat, size: int, subset: int) -> float:
    """The largest lead, on a cloud of `size` points, that an attack within the threat can undo.

    Only subsets of untouched points must vote as before. The rest may all have been for the
    leader, and may all be for its rival now.
    """
    if threat.unbounded or size < subset:
        return inf
    moved = size if "moves" in threat.allows and threat.moved is None else threat.moved or 0

    def share(points: int) -> float:
        return comb(max(points, 0), subset) / comb(size, subset)

    # No more than about 5% can be added, so a larger limit need not be counted out.
    added = min(threat.added or 0, size)
    return max(
        share(size - dropped + added) - 2 * share(size - dropped - moved) + 1
        for dropped in range(min(threat.dropped or 0, size) + 1)
    )
