"""Finding the clean cloud that an attacked cloud was made from, using only the coordinates.

There are two methods. If the attack moved points, row `i` of its cloud still correlates with row
`i` of the clean cloud, which is not true of another sampling of the same shape. If the attack added
or dropped points, the unchanged points are found in the clean cloud, in any order.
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
# Points this close are equal. This allows for text with six decimals and for float rounding.
ROUNDING = 1e-6

# Perturbing every coordinate of a typical shape by 0.2 leaves a correlation of about 0.85.
_MIN_CORRELATION = 0.7
# A correlation is significant at this many standard deviations. For unrelated clouds, its mean is 0
# and its standard deviation is at most 1 / sqrt(rows).
_MIN_Z_SCORE = 5.6
_TIE_TOLERANCE = 1e-5
_ROWS_COMPARED = 256
_POINTS_LOOKED_UP = 32
_CLOUDS_FOR_AXES = 8
_CLOUDS_AT_ONCE = 256
_MAX_ASSIGNMENT_SIZE = 4096**2


class Matcher:
    """Matches attacked clouds with the clean clouds `[samples, N, 3]`."""

    def __init__(self, clean: Cloud) -> None:
        self._clean = clean
        self._size = clean.shape[1]
        self._rows = _evenly_spaced(self._size, _ROWS_COMPARED)
        self._correlation_vectors = _correlation_vectors(clean[:, self._rows])

    def axis_map_of(self, clouds: CloudFile, candidates: Sequence[AxisMap]) -> AxisMap | None:
        """The first candidate that best aligns the clouds with clean ones, or None."""
        probes = [clouds[row] for row in _evenly_spaced(len(clouds), _CLOUDS_FOR_AXES)]
        for score_of in (self._correlation_score, self._shared_point_score):
            scores = np.array([score_of([each(cloud) for cloud in probes]) for each in candidates])
            if scores.any():
                return candidates[int((scores >= scores.max() - _TIE_TOLERANCE).argmax())]
        return None

    def find(
        self, clouds: CloudFile, to_z_up: AxisMap, expected: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], CloudFile]:
        """Return each cloud's sample, and the clouds with their points in that sample's order.

        If several samples match equally well, the one in `expected` is preferred.
        """
        samples, ordered = np.empty(len(clouds), np.int64), CloudFile()
        for row, (sample, cloud) in enumerate(
            self._find(clouds, to_z_up, expected, _MIN_CORRELATION)
        ):
            samples[row] = sample
            ordered.extend([cloud])
        unmatched = np.flatnonzero(samples == NOT_FOUND).tolist()
        # A large perturbation lowers the correlation, most of all for a compact shape. If at least
        # half of the clouds matched, the dataset is the right one, so any significant correlation
        # is enough for the rest.
        if 2 * len(unmatched) <= len(clouds):
            significant = min(_MIN_CORRELATION, _MIN_Z_SCORE / len(self._rows) ** 0.5)
            again = self._find(clouds.only(unmatched), to_z_up, expected[unmatched], significant)
            for row, match in zip(unmatched, again, strict=True):
                samples[row], ordered[row] = match
        return samples, ordered

    def _find(
        self,
        clouds: CloudFile,
        to_z_up: AxisMap,
        expected: NDArray[np.int64],
        min_correlation: float,
    ) -> Iterator[tuple[int, Cloud]]:
        for start in range(0, len(clouds), _CLOUDS_AT_ONCE):
            rows = range(len(clouds))[start : start + _CLOUDS_AT_ONCE]
            chunk = [to_z_up(clouds[row]) for row in rows]
            for row, cloud, scores in zip(rows, chunk, self._correlations(chunk), strict=True):
                if scores.max() >= min_correlation:
                    yield self._match_by_correlation(cloud, scores, expected[row])
                else:
                    yield self._match_by_shared_points(cloud, expected[row])

    def _correlations(self, clouds: Sequence[Cloud]) -> NDArray[np.float32]:
        blank = np.zeros((len(self._rows), 3), np.float32)
        rows = [cloud[self._rows] if len(cloud) >= self._size else blank for cloud in clouds]
        return _correlation_vectors(np.stack(rows)) @ self._correlation_vectors.T

    def _correlation_score(self, clouds: Sequence[Cloud]) -> float:
        best = self._correlations(clouds).max(1)
        return float(best[best >= _MIN_CORRELATION].sum())

    def _match_by_correlation(
        self, cloud: Cloud, scores: NDArray[np.float32], expected: int
    ) -> tuple[int, Cloud]:
        sample = _break_tie(
            expected, np.flatnonzero(scores >= scores.max() - _TIE_TOLERANCE).tolist()
        )
        restored = cloud.copy()
        restored[: self._size] = _undo_rounding(cloud[: self._size], self._clean[sample])
        return sample, restored

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._clean.reshape(-1, 3), balanced_tree=False, compact_nodes=False)

    def _votes(self, cloud: Cloud) -> Counter[int]:
        """For each sample, how many of the cloud's probed points it contains."""
        probes = np.nan_to_num(cloud[_evenly_spaced(len(cloud), _POINTS_LOOKED_UP)])
        equal_points = self._tree.query_ball_point(probes, ROUNDING, p=np.inf)
        return Counter(
            sample for each in equal_points for sample in {row // self._size for row in each}
        )

    def _shared_point_score(self, clouds: Sequence[Cloud]) -> float:
        shares = [
            max(self._votes(cloud).values(), default=0) / min(len(cloud), _POINTS_LOOKED_UP)
            for cloud in clouds
        ]
        return sum(share for share in shares if share > 0.25)

    def _match_by_shared_points(self, cloud: Cloud, expected: int) -> tuple[int, Cloud]:
        if votes := self._votes(cloud):
            most = max(votes.values())
            sample = _break_tie(expected, [sample for sample in votes if votes[sample] == most])
            clean = self._clean[sample]
            distances, nearest = KDTree(clean).query(np.nan_to_num(cloud), p=np.inf)
            if len(np.unique(nearest[distances <= ROUNDING])) >= min(len(cloud), self._size) / 2:
                unrounded = np.where(distances[:, None] <= ROUNDING, clean[nearest], cloud)
                if (ordered := _align_rows(unrounded, clean)) is not None:
                    return sample, ordered
        return NOT_FOUND, cloud


def _evenly_spaced(size: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, size - 1, min(size, most)).astype(np.int64)


def _break_tie(expected: int, samples: list[int]) -> int:
    return int(expected) if expected in samples else min(samples)


def _correlation_vectors(rows: Cloud) -> NDArray[np.float32]:
    """Unit vectors whose dot product is the correlation of two clouds. Outliers are clipped."""
    tiny = np.finfo(np.float32).tiny
    centred = np.nan_to_num(rows).astype(np.float64)
    centred -= np.median(centred, axis=1, keepdims=True)
    bound = 2 * np.quantile(np.linalg.norm(centred, axis=2), 0.75, axis=1)[:, None, None]
    flat = centred.clip(-bound, bound).reshape(len(rows), -1)
    return (flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(tiny)).astype(np.float32)


def _undo_rounding(cloud: Cloud, clean: Cloud) -> Cloud:
    """Restore the exact coordinates of the unperturbed points, if saving the file rounded them."""
    distances = np.abs(cloud - clean).max(1)
    near = distances <= ROUNDING
    was_rounded = near.mean() >= 0.25 and (distances == 0).sum() < 0.9 * near.sum()
    return np.where(near[:, None], clean, cloud) if was_rounded else cloud


def _align_rows(cloud: Cloud, clean: Cloud) -> Cloud | None:
    """Reorder a cloud so that each unchanged point is in the same row as in the clean cloud.

    The remaining rows get the nearest new points, by optimal assignment. Return None if that
    problem is too large.
    """
    if len(cloud) < len(clean) or not np.isfinite(cloud).all():
        return cloud  # The referee finds dropped points by exact match, in any order.
    rows_of = defaultdict(list)
    for row, point in enumerate(cloud.tolist()):
        rows_of[tuple(point)].append(row)
    order = np.array([(rows_of[tuple(point)] or [NOT_FOUND]).pop() for point in clean.tolist()])
    empty_rows, new = np.flatnonzero(order == NOT_FOUND), np.setdiff1d(np.arange(len(cloud)), order)
    if len(empty_rows) * len(new) > _MAX_ASSIGNMENT_SIZE:
        return None
    _, assigned = linear_sum_assignment(cdist(clean[empty_rows], cloud[new], "sqeuclidean"))
    order[empty_rows] = new[assigned]
    return cloud[np.concatenate([order, np.delete(new, assigned)])]
