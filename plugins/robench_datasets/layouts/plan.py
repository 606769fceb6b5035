"""What is asked for, and the files that answer it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from robench import Axis
from robench.io import FilePath, Shape, read_shape
from robench_datasets.common import StoredSplit


class Request(NamedTuple):
    """A dataset's options. `card` names the published dataset that the data is said to be."""

    split: StoredSplit = "test"
    points: int | None = None
    up: Axis | None = None
    label: str | None = None
    pad: bool = False
    card: str | None = None
    mirrored: bool | None = None


class Member(NamedTuple):
    """One sample. `files` are all that it is read from, the cloud's own first."""

    id: str
    label: int
    files: tuple[FilePath, ...]


def _read_only_file(member: Member) -> Shape:
    return read_shape(member.files[0])


@dataclass(frozen=True)
class Plan:
    """The samples to convert. With `takes_first`, points are stored in an order fit to cut."""

    name: str
    classes: tuple[str, ...]
    members: list[Member]
    up: Axis | None = None
    mirrored: bool | None = None
    takes_first: bool = False
    pad: bool = False
    part_names: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    read: Callable[[Member], Shape] = _read_only_file
