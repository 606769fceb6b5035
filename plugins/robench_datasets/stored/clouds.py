"""Clouds as they were stored, before they are brought into the benchmark's frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from robench import Axis
from robench.io import BadFileError
from robench_datasets.common import MAX_CLOUDS, MAX_POINTS

_PER_SAMPLE = ("points", "labels", "ids", "normals", "parts")


@dataclass(frozen=True, eq=False)
class StoredClouds:
    """The contents of one or more files. `up` and `mirrored` are None if no file states them.

    `scale` is set only if the clouds have already been subsampled and normalised. `checksums` has
    an entry for each file that may belong to a published dataset. `keep_all_points` is set if the
    first points of a cloud are not a uniform sample of it.
    """

    name: str
    points: NDArray[Any]
    labels: NDArray[np.int64]
    ids: NDArray[np.str_] | None
    normals: NDArray[Any] | None
    parts: NDArray[np.int64] | None
    classes: tuple[str, ...]
    part_names: tuple[str, ...]
    up: Axis | None
    notes: tuple[str, ...] = ()
    scale: float | None = None
    mirrored: bool | None = None
    checksums: tuple[str, ...] = ()
    keep_all_points: bool = False

    def shared_properties(self) -> dict[str, object]:
        """What files must share to be read as one dataset."""
        return {
            "number of points in a cloud": self.points.shape[1],
            "class names": self.classes,
            "part names": self.part_names,
            "frame": (self.up, self.mirrored),
            "ids (one has none)": self.ids is None,
            "normals (one has none)": self.normals is None,
            "part labels (one has none)": self.parts is None,
        }

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Only these samples; unnamed ones keep their row numbers as ids."""
        taken = {field: array[rows] for field, array in self.arrays().items()}
        taken.setdefault("ids", rows.astype(np.str_))
        return replace(self, **taken)

    def concatenated(self, others: Sequence[Self]) -> Self:
        """These samples and then the others', which have the same `shared_properties`."""
        joined: dict[str, Any] = {
            field: np.concatenate([array, *(getattr(other, field) for other in others)])
            for field, array in self.arrays().items()
        }
        checksums = tuple(each for piece in (self, *others) for each in piece.checksums)
        return replace(self, checksums=checksums, **joined)

    def arrays(self) -> dict[str, Any]:
        return {name: array for name in _PER_SAMPLE if (array := getattr(self, name)) is not None}


def check_size(count: int, size: int, points_so_far: int = 0) -> None:
    if count > MAX_CLOUDS or points_so_far + count * size > MAX_POINTS:
        raise BadFileError(
            f"{count:,} clouds of {size:,} points take the dataset past the limit of "
            f"{MAX_CLOUDS:,} clouds or {MAX_POINTS:,} points in all; store a part of it"
        )
