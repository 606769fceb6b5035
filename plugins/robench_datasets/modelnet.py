"""ModelNet40 and ModelNet10."""

import logging
from contextlib import suppress
from pathlib import Path

from pydantic import PositiveInt

import robench
from robench import registry
from robench_datasets.common import Split
from robench_datasets.layouts.layout import Options
from robench_datasets.sources.home import home_of, local_copy
from robench_datasets.sources.random_copy import NAME as RANDOM
from robench_datasets.stored.loading import load

_CITATION = registry.card("datasets", "modelnet40")["citation"]

logger = logging.getLogger("robench")


@robench.about(citation=_CITATION)
def modelnet40(
    *,
    path: Path | None = None,
    split: Split = "test",
    points: PositiveInt | None = None,
    up: robench.Axis | None = None,
    mirrored: bool | None = None,
) -> robench.Dataset:
    """ModelNet40 as the papers use it: HDF5 files, resampled text or the original meshes.

    Args:
        path: A folder, a zip archive or one file. By default `$ROBENCH_DATA/modelnet40`, or a
            download.
        split: The split to read.
        points: How many points in each cloud. By default 1,024.
        up: The axis that points up in the files, if their layout does not determine it.
        mirrored: Whether the files hold mirror images, as in `up=y,mirrored=true`. By default
            true for y-up ModelNet clouds, as the papers' files are, and false for all else.
    """
    data = load(path, Options(split, points, up, card="modelnet40", mirrored=mirrored))
    if path is None and _is_random_copy(data):
        logger.warning(
            "%s holds %s, and tables say so. For the papers' copy, rename it to %s.",
            *(local_copy("modelnet40"), RANDOM, RANDOM),
        )
    return data


@robench.about(citation=_CITATION)
def modelnet40_random(
    *, path: Path | None = None, split: Split = "test", points: PositiveInt | None = None
) -> robench.Dataset:
    """ModelNet40 as random surface samples, as used for robench's weights and leaderboards.

    Args:
        path: The source's `<class>/<split>/*.npy` folders, a zip archive of them, or an HDF5 copy.
            By default `$ROBENCH_DATA/modelnet40-random`, or a download.
        split: The split to read.
        points: Keep this many points from the start of each cloud, as in `points=512`. By default
            all 1,024.
    """
    options = Options(split, points, card=RANDOM)
    # Earlier versions had no separate name for this data, so it may be stored as `modelnet40`.
    if not (path or local_copy(RANDOM)) and (other := local_copy("modelnet40")):
        with suppress(robench.RobenchError):
            if other.name.lower() == "modelnet40" and _is_random_copy(data := load(other, options)):
                return data
    path = path or home_of(RANDOM)
    if not _is_random_copy(data := load(path, options)):
        raise robench.RobenchError(
            f"{path} is not the {split} split of {RANDOM}: a shape is missing or differs. "
            "Download it again, or give only the path to open it as other data"
        )
    return data


def _is_random_copy(data: robench.Dataset) -> bool:
    return data.note in (copy["note"] for copy in registry.card("datasets", RANDOM)["copies"])


@robench.about(citation=_CITATION)
def modelnet10(
    *,
    path: Path | None = None,
    split: Split = "test",
    points: PositiveInt | None = None,
    up: robench.Axis | None = None,
    mirrored: bool | None = None,
) -> robench.Dataset:
    """ModelNet10, from its own files or as ten of the classes in ModelNet40's files.

    Args:
        path: A folder, a zip archive or one file. By default `$ROBENCH_DATA/modelnet10`, or a
            download.
        split: The split to read.
        points: How many points in each cloud. By default 1,024.
        up: The axis that points up in the files, if their layout does not determine it.
        mirrored: Whether the files hold mirror images, as in `up=y,mirrored=true`. By default
            true for y-up ModelNet clouds, as the papers' files are, and false for all else.
    """
    return load(path, Options(split, points, up, card="modelnet10", mirrored=mirrored))
