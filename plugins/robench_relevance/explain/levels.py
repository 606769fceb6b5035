"""Dividing saliency into three levels. The last axis of every array is a cloud's points."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]

ABSENT, BLUE, PINK, RED = -1, 0, 1, 2


def position_in_range(saliency: Floats, present: Mask) -> Floats:
    """0 at the least value of the present points, and 1 at the greatest. All equal gives 0."""
    values = saliency.astype(np.float64)
    least = values.min(-1, keepdims=True, where=present, initial=np.inf)
    span = values.max(-1, keepdims=True, where=present, initial=-np.inf) - least
    return np.divide(values - least, span, out=np.zeros_like(values), where=present & (span > 0))


def position_in_rank(saliency: Floats, present: Mask) -> Floats:
    """For a point with positive relevance, the share of such points below it; 0 for the others."""
    positive = present & (saliency > 0)
    ranks = rankdata(np.where(positive, saliency, np.inf), axis=-1)
    return np.where(positive, (ranks - 0.5) / positive.sum(-1, keepdims=True).clip(1), 0)


RULES: dict[str, Callable[[Floats, Mask], Floats]] = {
    "range": position_in_range,
    "rank": position_in_rank,
}

MEANINGS = {
    "range": "thirds of the range of values (the paper's rule)",
    "rank": "thirds, by rank, of the points with positive relevance",
}


def three_levels(saliency: Floats, present: Mask, rule: str) -> NDArray[np.int8]:
    """`BLUE`, `PINK` or `RED` for each point, or `ABSENT`."""
    thirds = np.digitize(RULES[rule](saliency, present), [1 / 3, 2 / 3])
    return np.where(present, thirds, ABSENT).astype(np.int8)
