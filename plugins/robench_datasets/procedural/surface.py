"""Uniform samples of the outer surface of several solids."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robench_datasets.procedural.solids import Array, Solid

Pieces = Iterator[tuple[str, Solid]]
"""What a generator yields: each solid, after the name of the part that it belongs to."""

# Visibility is tested this far outside a face, so that faces which touch hide each other.
_CLEARANCE = 1e-6
_OVERSAMPLING = 1.25


class Cloud(NamedTuple):
    """Points `[n, 3]`, their unit outward normals `[n, 3]` and their part labels `[n]`."""

    points: Array
    normals: Array
    parts: NDArray[np.int64]


class Surface:
    """The boundary of the union of solids, each of which carries a part label."""

    def __init__(self, solids: Sequence[Solid], parts: Sequence[int]) -> None:
        self.solids = tuple(solids)
        faces = [solid.faces() for solid in solids]
        owners = np.repeat(np.arange(len(solids)), [len(own) for own in faces])
        table = np.array(
            [
                (*f.start, *f.spine, *f.across, *f.around, *f.normal, *f[5:])
                for own in faces
                for f in own
            ]
        )
        rotations = np.array([solid.rotation for solid in solids])[owners]
        vectors = table[:, :15].reshape(-1, 5, 3) @ rotations.transpose(0, 2, 1)
        vectors[:, 0] += np.array([solid.origin for solid in solids])[owners]
        self._vectors = vectors.transpose(1, 2, 0).copy()
        self._sizes = table[:, 15:18].T.copy()
        self._shares = table[:, 18] / table[:, 18].sum()
        self._is_round = table[:, 9:12].any(axis=1)
        self._parts = np.asarray(parts, np.int64)[owners]

    def sample(self, count: int, rng: np.random.Generator) -> Cloud:
        """Independent samples, uniform by area, in random order."""
        rounds, found, drawn = [], 0, 0
        while found < count:
            visible_share = (found + 1) / (drawn + 1)
            wanted = int((count - found) / visible_share * _OVERSAMPLING) + 16
            points, normals, parts = self._sample_all_faces(wanted, rng)
            visible = np.flatnonzero(~self.contains(points + _CLEARANCE * normals))
            kept = rng.permutation(visible)[: count - found]
            rounds.append((points[kept], normals[kept], parts[kept]))
            found, drawn = found + len(kept), drawn + wanted
        return Cloud(*map(np.concatenate, zip(*rounds, strict=True)))

    def contains(self, points: Array) -> NDArray[np.bool_]:
        """Which of the points `[n, 3]` are inside any solid."""
        inside = np.zeros(len(points), bool)
        for solid in self.solids:
            inside |= solid.contains(points)
        return inside

    def _sample_all_faces(self, count: int, rng: np.random.Generator) -> Cloud:
        per_face = rng.multinomial(count, self._shares)
        start, spine, across, around, normal = self._vectors.repeat(per_face, axis=-1)
        first, last, flare = self._sizes.repeat(per_face, axis=-1)
        is_round = self._is_round.repeat(per_face)
        swept, sideways = 1 - rng.random((2, count))

        # Sample by the inverse CDF of the area, which grows with the square of the size. This form
        # of it also holds where the size is constant.
        size = np.sqrt(first**2 + swept * (last**2 - first**2))
        along = swept * (first + last) / (first + size)
        angle = 2 * np.pi * sideways[is_round]
        sine = np.zeros(count)
        sideways[is_round], sine[is_round] = np.cos(angle), np.sin(angle)
        outward = sideways * across + sine * around
        points, normals = start + along * spine + size * outward, normal + flare * outward
        return Cloud(points.T, normals.T, self._parts.repeat(per_face))
