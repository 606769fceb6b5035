"""ShapeNet-part as text: a folder for each synset, and lists of the splits."""

from itertools import accumulate
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from robench import RobenchError, registry
from robench.io import (
    BadFileError,
    FilePath,
    Lines,
    Shape,
    Tree,
    from_fields,
    read_columns,
    read_shape,
    read_text,
    reading,
)
from robench_datasets.layouts.layout import Layout, Options, Sample
from robench_datasets.sources import lists
from robench_datasets.stored.relabelling import part_names

_CARD = registry.card("datasets", "shapenet-part")
_FIRST_PARTS = (0, *accumulate(_CARD["parts"]))
_PART_COLUMN = 6


def shapenet_text(tree: Tree, options: Options) -> Layout | None:
    """List the samples of a split. Return None if the files are not in this layout."""
    listings = tree.named(f"shuffled_{options.split}_file_list.json")
    if not listings:
        if tree.named("synsetoffset2category.txt"):
            raise RobenchError(
                f"{tree.path}: train_test_split/shuffled_{options.split}_file_list.json is missing"
            )
        return None
    root, listing = listings[0].parent.parent, tree.files[listings[0]]
    samples = []
    for entry in sorted(map(PurePosixPath, set(lists.names_in_json(listing)))):
        synset, name = entry.parent.name, entry.name
        keys = [root / synset / f"{name}.txt"]
        if keys[0] not in tree.files:
            keys = [
                root / synset / f"points/{name}.pts",
                root / synset / f"points_label/{name}.seg",
            ]
        if synset not in _CARD["synsets"] or not all(key in tree.files for key in keys):
            raise RobenchError(f"{listing}: it lists {synset}/{name}, which is missing")
        samples.append(
            Sample(name, _CARD["synsets"].index(synset), tuple(map(tree.files.__getitem__, keys)))
        )
    return Layout(
        "shapenet-part",
        tuple(_CARD["classes"]),
        samples,
        up="y",
        pad=True,
        part_names=part_names(_CARD),
        read=_read,
    )


def _read(sample: Sample) -> Shape:
    first, end = _FIRST_PARTS[sample.label : sample.label + 2]
    if len(sample.files) == 1:
        with reading(sample.files[0]):
            return _with_parts(range(first, end), sample.files[0])
    cloud = read_shape(sample.files[0])
    with reading(sample.files[1]):
        lines = Lines(read_text(sample.files[1]))
        parts = lines.records(lines.take(len(cloud.points), "labels"), ["part"])["part"]
        lines.end()
        # A .seg file numbers the parts from 1 within each class.
        return cloud._replace(parts=_parts(parts, range(1, end - first + 1)) + first - 1)


def _with_parts(allowed: range, file: FilePath) -> Shape:
    records = read_columns(file, {_PART_COLUMN: "part"})
    if "part" not in (records.dtype.names or ()):
        raise BadFileError("its rows are not x y z nx ny nz part")
    return from_fields(records)._replace(parts=_parts(records["part"], allowed))


def _parts(numbers: NDArray[np.float64], allowed: range) -> NDArray[np.int64]:
    if not (fits := np.isin(numbers, allowed)).all():
        raise BadFileError(
            f"part {numbers[~fits][0]:g} is outside the range of its class, {allowed[0]} to "
            f"{allowed[-1]}"
        )
    return numbers.astype(np.int64)
