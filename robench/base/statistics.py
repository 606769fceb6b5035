"""Intervals and paired tests."""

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
    reach = _Z * sqrt(hits * (trials - hits) / trials + _Z**2 / 4) / (trials + _Z**2)
    return centre - reach if hits else 0.0, centre + reach if hits < trials else 1.0


def rate_of(name: str, hits: NDArray[np.bool_]) -> dict[str, float | None]:
    """A rate and its interval, as in a row. With no trials they are None."""
    count, trials = int(hits.sum()), len(hits)
    values = (count / trials, *wilson_interval(count, trials)) if trials else (None,) * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def median_interval(values: NDArray[np.float64]) -> tuple[float, float] | None:
    """The two of the values between which their median lies at 95%; None if they are too few."""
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
    """Ranks by most wins. An entry shares the rank of the best that it cannot be told from."""
    order = sorted(range(len(wins)), key=lambda entry: -int(wins[entry].sum()))
    ranks = [0] * len(wins)
    leader = 0
    for place, entry in enumerate(order):
        if paired_p_value(wins[order[leader]], wins[entry]) < LEVEL:
            leader = place
        ranks[entry] = leader + 1
    return ranks
