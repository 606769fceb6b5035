"""The `shapes` dataset, which is generated and so needs no download."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

import robench
from robench import registry
from robench_datasets.common import DEFAULT_POINTS, MAX_CLOUDS, MAX_POINTS, MIN_POINTS, Split
from robench_datasets.procedural.catalogue import PART_NAMES, SHAPE_CLASSES, specimen


def shapes(
    *,
    per_class: PositiveInt = 20,
    points: Annotated[int, Field(ge=MIN_POINTS, le=1_000_000)] = DEFAULT_POINTS,
    seed: int = 0,
    split: Split = "test",
) -> robench.Dataset:
    """Procedural objects in 17 of ModelNet40's classes, with exact normals and part labels.

    Args:
        per_class: How many objects of each class. A larger number only adds objects.
        points: How many points to sample on each.
        seed: Another seed gives other objects.
        split: `test` and `train` share no object.
    """
    members = [(kind, index) for kind in SHAPE_CLASSES for index in _indices(per_class, points)]
    coordinates = np.empty((len(members), points, 3), np.float32)
    normals = np.empty_like(coordinates)
    parts = np.empty((len(members), points), np.int64)
    for row, (kind, index) in enumerate(members):
        shape = specimen(kind, index, seed=seed, split=split, points=points)
        coordinates[row], normals[row], parts[row] = shape.cloud

    classes = registry.card("datasets", "modelnet40")["classes"]
    return robench.Dataset(
        name="shapes",
        note="synthetic",
        points=coordinates,
        labels=np.array([classes.index(kind) for kind, _ in members]),
        classes=classes,
        ids=[f"{kind}_{index:04d}" for kind, index in members],
        normals=normals,
        parts=parts,
        part_names=PART_NAMES,
        inside=partial(_inside, members, seed=seed, split=split, points=points),
    )


def _inside(
    members: Sequence[tuple[str, int]], row: int, queries: NDArray[np.float32], **options: Any
) -> NDArray[np.bool_]:
    shape = specimen(*members[row], **options)
    return shape.surface.contains(queries * shape.radius + shape.centre)


def _indices(per_class: int, points: int) -> range:
    max_per_class = min(MAX_CLOUDS, MAX_POINTS // points) // len(SHAPE_CLASSES)
    if per_class > max_per_class:
        raise robench.RobenchError(
            f"shapes: per_class={per_class} is too many; at {points} points the limit is "
            f"{max_per_class}"
        )
    return range(per_class)
