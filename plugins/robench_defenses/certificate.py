"""The certificate of a majority vote over random subsets (Liu, Jia, Gong, CVPR 2021)."""

from collections.abc import Sequence
from math import comb, inf

from scipy.special import betaincinv

from robench import Threat

# The probability that a certificate is wrong.
_ALPHA = 1e-4


def vote_margin_lower_bound(counts: Sequence[int]) -> float:
    """A Clopper-Pearson lower bound on the top class's share of the votes minus the second's."""
    total, alpha = sum(counts), _ALPHA / len(counts)
    first, second = sorted([*counts, 0], reverse=True)[:2]
    low = betaincinv(first, total - first + 1, alpha)
    return float(low - min(betaincinv(second + 1, total - second, 1 - alpha), 1 - low))


def max_margin_change(threat: Threat, size: int, subset: int) -> float:
    """How far an attack within the threat can lower that margin, on a cloud of `size` points.

    Only subsets of unchanged points must vote as before. In the worst case all other subsets
    voted for the top class, and now vote for the second.
    """
    if threat.unbounded or size < subset:
        return inf
    moved = size if "moves" in threat.allows and threat.moved is None else threat.moved or 0

    def share(points: int) -> float:
        return comb(max(points, 0), subset) / comb(size, subset)

    # Nothing is certified beyond about 5% of added points, so a larger limit can be capped.
    added = min(threat.added or 0, size)
    return max(
        share(size - dropped + added) - 2 * share(size - dropped - moved) + 1
        for dropped in range(min(threat.dropped or 0, size) + 1)
    )
