"""Confidence intervals and paired significance tests."""

from collections.abc import Sequence
from math import comb, nan, sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.05

_Z = NormalDist().inv_cdf(1 - LEVEL / 2)


def wilson_interval(hits: float, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a rate."""
    if not trials:
        return nan, nan
    centre = (hits + _Z**2 / 2) / (trials + _Z**2)
    half_width = _Z * sqrt(hits * (trials - hits) / trials + _Z**2 / 4) / (trials + _Z**2)
    return centre - half_width if hits else 0.0, centre + half_width if hits < trials else 1.0


def rate_of(name: str, hits: NDArray[np.bool_]) -> dict[str, float | None]:
    """Return a rate and its interval as the columns `name`, `name_low` and `name_high`."""
    count, trials = int(hits.sum()), len(hits)
    values = (count / trials, *wilson_interval(count, trials)) if trials else (None,) * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def median_interval(values: NDArray[np.float64]) -> tuple[float, float] | None:
    """The 95% confidence interval of the median, from order statistics; None for too few values."""
    count, outside, term, tail = len(values), 0, 1, 1
    while tail * round(2 / LEVEL) <= 2**count:
        term = term * (count - outside) // (outside + 1)
        outside, tail = outside + 1, tail + term
    ordered = np.sort(values)
    return (float(ordered[outside - 1]), float(ordered[-outside])) if outside else None


def paired_p_value(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """McNemar's exact two-sided test, of two sets of verdicts on the same samples."""
    fewer, more = sorted((int((first & ~second).sum()), int((second & ~first).sum())))
    term, tail = comb(fewer + more, fewer), 0
    for count in range(fewer, -1, -1):
        tail += term
        term = term * count // (fewer + more - count + 1)
    return min(1.0, 2 * tail / 2 ** (fewer + more))


def shared_ranks(wins: Sequence[NDArray[np.bool_]]) -> list[int]:
    """Rank entries by their number of wins. Those with no significant difference share a rank.

    Each entry is compared with the best of the current rank, by McNemar's test.
    """
    order = sorted(range(len(wins)), key=lambda entry: -int(wins[entry].sum()))
    ranks = [0] * len(wins)
    leader = 0
    for place, entry in enumerate(order):
        if paired_p_value(wins[order[leader]], wins[entry]) < LEVEL:
            leader = place
        ranks[entry] = leader + 1
    return ranks
