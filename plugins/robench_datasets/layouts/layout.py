"""What is asked for, and the files that answer it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from robench import Axis
from robench.io import FilePath, Shape, read_shape
from robench_datasets.common import StoredSplit


class Options(NamedTuple):
    """A dataset's options. `card` names the published dataset that the data is said to be."""

    split: StoredSplit = "test"
    points: int | None = None
    up: Axis | None = None
    label: str | None = None
    pad: bool = False
    card: str | None = None
    mirrored: bool | None = None


class Sample(NamedTuple):
    """One sample. `files` are all that it is read from, the cloud's own first."""

    id: str
    label: int
    files: tuple[FilePath, ...]


def _read_only_file(sample: Sample) -> Shape:
    return read_shape(sample.files[0])


@dataclass(frozen=True)
class Layout:
    """The samples to convert. With `keep_first_points`, a cloud is cut and not subsampled."""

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
