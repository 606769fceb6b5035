"""Clouds as they were stored, before they are brought into the benchmark's frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_PER_SAMPLE = ("points", "labels", "ids", "normals", "parts")


@dataclass(frozen=True, eq=False)
class Contents:
    """What one or more files hold. `up` is None where they do not tell."""

    name: str
    points: NDArray[Any]
    labels: NDArray[np.int64]
    ids: NDArray[np.str_] | None
    normals: NDArray[Any] | None
    parts: NDArray[np.int64] | None
    classes: tuple[str, ...]
    part_names: tuple[str, ...]
    up: str | None

    def traits(self) -> dict[str, object]:
        """What files must share to be read as one dataset."""
        return {
            "number of points in a cloud": self.points.shape[1],
            "class names": self.classes,
            "part names": self.part_names,
            "up axis": self.up,
            "ids (one has none)": self.ids is None,
            "normals (one has none)": self.normals is None,
            "part labels (one has none)": self.parts is None,
        }

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Only these samples; unnamed ones keep their row numbers as ids."""
        taken = {field: array[rows] for field, array in self._arrays().items()}
        taken.setdefault("ids", rows.astype(np.str_))
        return replace(self, **taken)

    def followed_by(self, others: Sequence[Self]) -> Self:
        """These samples and then the others', which have the same `traits`."""
        joined: dict[str, Any] = {
            field: np.concatenate([array, *(getattr(other, field) for other in others)])
            for field, array in self._arrays().items()
        }
        return replace(self, **joined)

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name in _PER_SAMPLE if (array := getattr(self, name)) is not None}
