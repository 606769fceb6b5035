"""ModelNet40 and ModelNet10, from a copy on the user's disk."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import PositiveInt

import robench
from robench import registry
from robench_datasets.common import Split
from robench_datasets.stored.contents import Contents
from robench_datasets.stored.loading import load

_DATA_VARIABLE = "ROBENCH_DATA"
_CITATION = registry.card("datasets", "modelnet40")["citation"]


@robench.about(citation=_CITATION)
def modelnet40(
    *, path: Path | None = None, split: Split = "test", points: PositiveInt | None = None
) -> robench.Dataset:
    """ModelNet40, from HDF5 files such as those of `modelnet40_ply_hdf5_2048`.

    Args:
        path: A folder or one file. By default `$ROBENCH_DATA/modelnet40`.
        split: Which files of the folder to read.
        points: Keep the first this many points of each cloud. By default 1,024.
    """
    path = path or _default_folder("modelnet40")
    return load(path, split=split, points=points, relabel=partial(_relabel, "modelnet40", path))


@robench.about(citation=_CITATION)
def modelnet10(
    *, path: Path | None = None, split: Split = "test", points: PositiveInt | None = None
) -> robench.Dataset:
    """ModelNet10, from HDF5 files of its own or as ten classes of ModelNet40's.

    Args:
        path: A folder or one file. By default `$ROBENCH_DATA/modelnet10`.
        split: Which files of the folder to read.
        points: Keep the first this many points of each cloud. By default 1,024.
    """
    path = path or _default_folder("modelnet10")
    return load(path, split=split, points=points, relabel=partial(_relabel, "modelnet10", path))


def _default_folder(name: str) -> Path:
    root = os.environ.get(_DATA_VARIABLE)
    if root and (folder := Path(root).expanduser() / name).exists():
        return folder
    cause = f"{folder} does not exist" if root else f"{_DATA_VARIABLE} is not set"
    raise robench.RobenchError(
        f"{name}: no path was given and {cause}. Fetch {registry.card('datasets', name)['fetch']}, "
        f"unpack it, and either name the folder ({name}:path=FOLDER) or keep it as "
        f"${_DATA_VARIABLE}/{name}"
    )


def _classes(name: str) -> tuple[str, ...]:
    return tuple(registry.card("datasets", name)["classes"])


def _relabel(name: str, path: Path, contents: Contents) -> Contents:
    """The samples of the card's classes, labelled in the card's order."""
    wanted, all_forty = _classes(name), _classes("modelnet40")
    highest = contents.labels.max()
    stored = contents.classes or (wanted if highest < len(wanted) else all_forty)
    if highest >= len(stored):
        raise robench.RobenchError(
            f"{path}: label {highest} is not one of ModelNet's; open other data with hdf5:path=..."
        )
    if set(stored) not in (set(wanted), set(all_forty)):
        odd = min(set(stored) - set(all_forty), default=None)
        cause = f"has the class '{odd}'" if odd else f"lists {len(stored)} classes"
        reader = "modelnet10" if set(stored) == set(_classes("modelnet10")) else "hdf5"
        raise robench.RobenchError(
            f"{path}: it {cause}, so it is not {name}; open it with {reader}:path=..."
        )

    labels = np.array([wanted.index(c) if c in wanted else -1 for c in stored])[contents.labels]
    contents = replace(contents, labels=labels, classes=wanted)
    if len(stored) == len(wanted):
        return contents
    if labels.max() < 0:
        raise robench.RobenchError(f"{path}: no sample is of a class of {name}; try modelnet40")
    return replace(contents.take(np.flatnonzero(labels >= 0)), name=f"{name}-of-{contents.name}")
