"""The options of a stored dataset, and the description of its files that a layout returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from robench import Axis
from robench.io import FilePath, Shape, read_shape
from robench_datasets.common import StoredSplit


class Options(NamedTuple):
    """A dataset's options. `card` is the registry name of the published dataset, if it is one."""

    split: StoredSplit = "test"
    points: int | None = None
    up: Axis | None = None
    label: str | None = None
    pad: bool = False
    card: str | None = None
    mirrored: bool | None = None


class Sample(NamedTuple):
    """One sample, and all the files that it is read from. The first file holds the points."""

    id: str
    label: int
    files: tuple[FilePath, ...]


def _read_only_file(sample: Sample) -> Shape:
    return read_shape(sample.files[0])


@dataclass(frozen=True)
class Layout:
    """The samples to read. `keep_first_points` takes the first N points instead of a random N."""

    name: str
    classes: tuple[str, ...]
    samples: list[Sample]
    up: Axis | None = None
    mirrored: bool | None = None
    keep_first_points: bool = False
    pad: bool = False
    part_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    read: Callable[[Sample], Shape] = _read_only_file
