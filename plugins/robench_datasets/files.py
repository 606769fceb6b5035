"""A user's own clouds and meshes."""

from pathlib import Path

import robench
from robench.io import FORMATS, reading, walk
from robench_datasets.common import CloudSize, StoredSplit
from robench_datasets.layouts.layout import Options
from robench_datasets.stored.loading import load


def _holds_clouds(path: Path) -> bool:
    with reading(path):
        found = walk(path) if path.is_dir() else [path]
        return any(file.suffix.lower() in (*FORMATS, ".zip") for file in found)


@robench.about(opens=_holds_clouds)
def files(
    *,
    path: Path,
    points: CloudSize | None = None,
    up: robench.Axis | None = None,
    mirrored: bool | None = None,
    split: StoredSplit = "test",
    label: str | None = None,
    pad: bool = False,
) -> robench.Dataset:
    """Clouds and meshes: OFF, PLY, OBJ, STL, glTF, PCD, LAS, text tables, NPY, NPZ or HDF5.

    Args:
        path: A folder of class folders, a folder of files, a zip archive of either, or one file.
        points: How many points to draw from each. By default 1,024, or all if every cloud is
            smaller.
        up: The axis that points up in the files. By default y for glTF, and z is assumed
            for other formats.
        mirrored: Whether the files hold mirror images, as in `up=y,mirrored=true`. By default
            true for y-up ModelNet clouds, as the papers' files are, and false for all else.
        split: The split to read, if folders or lists of files define splits.
        label: The class of every cloud. By default its folder's name, or else the start of its
            file name.
        pad: Repeat the points of a cloud that has too few, rather than refuse it.
    """
    return load(path, Options(split, points, up, label, pad, mirrored=mirrored))
