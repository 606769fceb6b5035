"""ModelNet40 and ModelNet10."""

from pathlib import Path

from pydantic import PositiveInt

import robench
from robench import registry
from robench_datasets.common import Split
from robench_datasets.layouts.plan import Request
from robench_datasets.stored.loading import load

_CITATION = registry.card("datasets", "modelnet40")["citation"]


@robench.about(citation=_CITATION)
def modelnet40(
    *,
    path: Path | None = None,
    split: Split = "test",
    points: PositiveInt | None = None,
    up: robench.Axis | None = None,
    mirrored: bool | None = None,
) -> robench.Dataset:
    """ModelNet40, as HDF5 files, resampled text or the original meshes.

    Args:
        path: A folder, a zip archive or one file. By default `$ROBENCH_DATA/modelnet40`, or a
            download.
        split: Which part to read.
        points: How many points in each cloud. By default 1,024.
        up: The axis that points up in the files, where their layout does not tell.
        mirrored: Whether the files hold mirror images, as in `up=y,mirrored=true`. By default
            true for y-up ModelNet clouds, as the papers' files are, and false for all else.
    """
    return load(path, Request(split, points, up, card="modelnet40", mirrored=mirrored))


@robench.about(citation=_CITATION)
def modelnet10(
    *,
    path: Path | None = None,
    split: Split = "test",
    points: PositiveInt | None = None,
    up: robench.Axis | None = None,
    mirrored: bool | None = None,
) -> robench.Dataset:
    """ModelNet10, from a copy of its own or as ten classes of ModelNet40's.

    Args:
        path: A folder, a zip archive or one file. By default `$ROBENCH_DATA/modelnet10`, or a
            download.
        split: Which part to read.
        points: How many points in each cloud. By default 1,024.
        up: The axis that points up in the files, where their layout does not tell.
        mirrored: Whether the files hold mirror images, as in `up=y,mirrored=true`. By default
            true for y-up ModelNet clouds, as the papers' files are, and false for all else.
    """
    return load(path, Request(split, points, up, card="modelnet10", mirrored=mirrored))
