"""ShapeNet-part."""

from pathlib import Path

import robench
from robench import registry
from robench_datasets.common import CloudSize, StoredSplit
from robench_datasets.layouts.layout import Options
from robench_datasets.stored.loading import load


@robench.about(citation=registry.card("datasets", "shapenet-part")["citation"])
def shapenet_part(
    *, path: Path | None = None, split: StoredSplit = "test", points: CloudSize | None = None
) -> robench.Dataset:
    """ShapeNet-part: 16 classes with a part label on every point, as HDF5 files or text.

    Args:
        path: A folder, a zip archive or one file. By default `$ROBENCH_DATA/shapenet-part`, or a
            download.
        split: The split to read.
        points: How many points in each cloud. By default 1,024.
    """
    return load(path, Options(split, points, card="shapenet-part"))
