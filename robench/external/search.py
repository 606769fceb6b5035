"""Finding the clean cloud that an attacked one was made from, by its points alone.

Two things prove it. Points that were moved still follow the clean ones row by row, which another
sampling of the same shape does not. Points that were left alone are found again, in any order.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from robench.base.frames import AxisMap
from robench.external.cloud_file import Cloud, CloudFile

NOT_FOUND = -1
# Covers six decimals of text, and normalising in another precision.
ROUNDING = 1e-6

# Moving every coordinate of a usual shape by 0.2 leaves about 0.85.
_MIN_CORRELATION = 0.7
# Unrelated clouds correlate by 0, with a standard deviation of at most 1 / sqrt(rows).
_DEVIATIONS = 5.6
_TIE = 1e-5
_ROWS_COMPARED = 256
_POINTS_LOOKED_UP = 32
_CLOUDS_FOR_AXES = 8
_CLOUDS_AT_ONCE = 256
_LARGEST_ASSIGNMENT = 4096**2


class Matcher:
    """Matches attacked clouds with the clean clouds `[samples, N, 3]`."""

    def __init__(self, clean: Cloud) -> None:
        self._clean = clean
        self._size = clean.shape[1]
        self._rows = _spread(self._size, _ROWS_COMPARED)
        self._signatures = _signatures(clean[:, self._rows])

    def axis_map_of(self, clouds: CloudFile, candidates: Sequence[AxisMap]) -> AxisMap | None:
        """The candidate that lays the clouds on clean ones, if any does. The first wins a tie."""
        probes = [clouds[row] for row in _spread(len(clouds), _CLOUDS_FOR_AXES)]
        for evidence in (self._row_evidence, self._point_evidence):
            scores = np.array([evidence([each(cloud) for cloud in probes]) for each in candidates])
            if scores.any():
                return candidates[int((scores >= scores.max() - _TIE).argmax())]
        return None

    def find(
        self, clouds: CloudFile, to_z_up: AxisMap, expected: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], CloudFile]:
        """Each cloud's sample, and the clouds with row `i` as point `i`. `expected` breaks ties."""
        samples, ordered = np.empty(len(clouds), np.int64), CloudFile()
        for row, (sample, cloud) in enumerate(
            self._find(clouds, to_z_up, expected, _MIN_CORRELATION)
        ):
            samples[row] = sample
            ordered.extend([cloud])
        unmatched = np.flatnonzero(samples == NOT_FOUND).tolist()
        # A large perturbation hides most of a compact shape. Once most clouds have shown that the
        # file is of this data, a correlation beyond chance is enough for the rest.
        if 2 * len(unmatched) <= len(clouds):
            beyond_chance = min(_MIN_CORRELATION, _DEVIATIONS / len(self._rows) ** 0.5)
            again = self._find(clouds.only(unmatched), to_z_up, expected[unmatched], beyond_chance)
            for row, match in zip(unmatched, again, strict=True):
                samples[row], ordered[row] = match
        return samples, ordered

    def _find(
        self, clouds: CloudFile, to_z_up: AxisMap, expected: NDArray[np.int64], least: float
    ) -> Iterator[tuple[int, Cloud]]:
        for start in range(0, len(clouds), _CLOUDS_AT_ONCE):
            rows = range(len(clouds))[start : start + _CLOUDS_AT_ONCE]
            some = [to_z_up(clouds[row]) for row in rows]
            for row, cloud, scores in zip(rows, some, self._correlations(some), strict=True):
                if scores.max() >= least:
                    yield self._by_rows(cloud, scores, expected[row])
                else:
                    yield self._by_points(cloud, expected[row])

    def _correlations(self, clouds: Sequence[Cloud]) -> NDArray[np.float32]:
        blank = np.zeros((len(self._rows), 3), np.float32)
        rows = [cloud[self._rows] if len(cloud) >= self._size else blank for cloud in clouds]
        return _signatures(np.stack(rows)) @ self._signatures.T

    def _row_evidence(self, clouds: Sequence[Cloud]) -> float:
        best = self._correlations(clouds).max(1)
        return float(best[best >= _MIN_CORRELATION].sum())

    def _by_rows(
        self, cloud: Cloud, scores: NDArray[np.float32], expected: int
    ) -> tuple[int, Cloud]:
        sample = _preferring(expected, np.flatnonzero(scores >= scores.max() - _TIE).tolist())
        tidied = cloud.copy()
        tidied[: self._size] = _unrounded(cloud[: self._size], self._clean[sample])
        return sample, tidied

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._clean.reshape(-1, 3), balanced_tree=False, compact_nodes=False)

    def _votes(self, cloud: Cloud) -> Counter[int]:
        """For each sample, how many of the cloud's probed points it contains."""
        probes = np.nan_to_num(cloud[_spread(len(cloud), _POINTS_LOOKED_UP)])
        twins = self._tree.query_ball_point(probes, ROUNDING, p=np.inf)
        return Counter(sample for each in twins for sample in {row // self._size for row in each})

    def _point_evidence(self, clouds: Sequence[Cloud]) -> float:
        shares = [
            max(self._votes(cloud).values(), default=0) / min(len(cloud), _POINTS_LOOKED_UP)
            for cloud in clouds
        ]
        return sum(share for share in shares if share > 0.25)

    def _by_points(self, cloud: Cloud, expected: int) -> tuple[int, Cloud]:
        if votes := self._votes(cloud):
            most = max(votes.values())
            sample = _preferring(expected, [sample for sample in votes if votes[sample] == most])
            clean = self._clean[sample]
            gaps, nearest = KDTree(clean).query(np.nan_to_num(cloud), p=np.inf)
            if len(np.unique(nearest[gaps <= ROUNDING])) >= min(len(cloud), self._size) / 2:
                unrounded = np.where(gaps[:, None] <= ROUNDING, clean[nearest], cloud)
                if (ordered := _in_order(unrounded, clean)) is not None:
                    return sample, ordered
        return NOT_FOUND, cloud


def _spread(size: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, size - 1, min(size, most)).astype(np.int64)


def _preferring(expected: int, samples: list[int]) -> int:
    return int(expected) if expected in samples else min(samples)


def _signatures(rows: Cloud) -> NDArray[np.float32]:
    """Unit vectors whose product is a correlation that a few far points do not spoil."""
    tiny = np.finfo(np.float32).tiny
    centred = np.nan_to_num(rows).astype(np.float64)
    centred -= np.median(centred, axis=1, keepdims=True)
    reach = 2 * np.quantile(np.linalg.norm(centred, axis=2), 0.75, axis=1)[:, None, None]
    flat = centred.clip(-reach, reach).reshape(len(rows), -1)
    return (flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(tiny)).astype(np.float32)


def _unrounded(cloud: Cloud, clean: Cloud) -> Cloud:
    """Where saving has rounded the points that were left alone, they are put back exactly."""
    gaps = np.abs(cloud - clean).max(1)
    near = gaps <= ROUNDING
    was_rounded = near.mean() >= 0.25 and (gaps == 0).sum() < 0.9 * near.sum()
    return np.where(near[:, None], clean, cloud) if was_rounded else cloud


def _in_order(cloud: Cloud, clean: Cloud) -> Cloud | None:
    """Kept points in their own rows, and the nearest new ones in the rows that those leave."""
    if len(cloud) < len(clean) or not np.isfinite(cloud).all():
        return cloud  # The referee tells dropped points by exact match, in any order.
    rows_of = defaultdict(list)
    for row, point in enumerate(cloud.tolist()):
        rows_of[tuple(point)].append(row)
    order = np.array([(rows_of[tuple(point)] or [NOT_FOUND]).pop() for point in clean.tolist()])
    vacant, new = np.flatnonzero(order == NOT_FOUND), np.setdiff1d(np.arange(len(cloud)), order)
    if len(vacant) * len(new) > _LARGEST_ASSIGNMENT:
        return None
    _, fillers = linear_sum_assignment(cdist(clean[vacant], cloud[new], "sqeuclidean"))
    order[vacant] = new[fillers]
    return cloud[np.concatenate([order, np.delete(new, fillers)])]
