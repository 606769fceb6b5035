"""Any HDF5 file of labelled clouds."""

from pathlib import Path

from pydantic import PositiveInt

import robench
from robench_datasets.common import StoredSplit
from robench_datasets.layouts.layout import Options
from robench_datasets.stored.loading import load
from robench_datasets.stored.series import holds_hdf5


@robench.about(opens=holds_hdf5)
def hdf5(
    *,
    path: Path,
    points: PositiveInt | None = None,
    up: robench.Axis | None = None,
    mirrored: bool | None = None,
    split: StoredSplit = "test",
) -> robench.Dataset:
    """Labelled clouds from HDF5: `data` [samples, N, 3] and `label` [samples].

    Args:
        path: A file, or a folder of files.
        points: Keep this many points from the start of each cloud. By default 1,024, or all if the
            clouds are smaller.
        up: The axis that points up in the file. By default its attribute `up`, else y for
            `ply_data_*` files, else z.
        mirrored: Whether the files hold mirror images, as in `up=y,mirrored=true`. By default
            true for y-up ModelNet clouds, as the papers' files are, and false for all else.
        split: The split to read from a folder, if the file names contain `test` or `train`.
    """
    return load(path, Options(split, points, up, mirrored=mirrored))
