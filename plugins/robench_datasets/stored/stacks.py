"""Many clouds in one NPY or NPZ file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench_datasets.formats.arrays import cloud_key, split_channels
from robench_datasets.formats.containers import npy_array, npz_members
from robench_datasets.layouts.naming import class_named
from robench_datasets.layouts.plan import Request
from robench_datasets.sources.places import (
    FileFaultError,
    Place,
    bytes_of,
    reading,
    refuse_impostor,
)
from robench_datasets.stored.contents import Contents, check_size, indices


def read_stack(path: Path, request: Request) -> Contents | None:
    """None if the file has a single cloud."""
    with reading(path), np.errstate(all="ignore"):
        refuse_impostor(data := bytes_of(path))
        is_npz = path.suffix.lower() == ".npz"
        members = npz_members(data) if is_npz else {}
        array = npy_array(bytes_of(members[_key(members, request.split)]) if is_npz else data)
        labels = _array(members, f"{request.split}_label", "label", "labels")
        if array.ndim != 3 or array.dtype.names or (len(array) == 1 and labels is None):
            return None
        clouds = split_channels(array)
        count = len(array)
        check_size(count, clouds.points.shape[1])

        remarks: tuple[str, ...] = ()
        if labels is None or request.label:
            labels = np.zeros(count)
            classes = [request.label or class_named(path.stem, path.resolve().parent.parts)]
            remarks = () if request.label else ("class from file name",)
        else:
            classes = _names(members, "classes")
        if labels.size != count:
            raise FileFaultError(f"{labels.size:,} labels for {count:,} clouds")
        if labels.dtype.kind in "SU":
            found, labels = np.unique(_texts(labels), return_inverse=True)
            classes = found.tolist()
        ids = _names(members, "id", "ids")
        # IF-Defense samples the papers' ModelNet40, and keeps its frame.
        is_if_defense = f"{request.split}_pc" in members and "classes" not in members
        precise = np.result_type(array.dtype, np.float32)
        return Contents(
            name=path.name,
            points=clouds.points.astype(precise),
            labels=indices(labels, "label").reshape(count),
            ids=np.array(ids) if ids else None,
            normals=None if clouds.normals is None else clouds.normals.astype(precise),
            parts=None,
            classes=tuple(classes),
            part_names=(),
            up="y" if is_if_defense else None,
            mirrored=is_if_defense or None,
            remarks=remarks,
        )


def _key(members: Mapping[str, Place], split: str) -> str:
    if not any(name.endswith("_pc") for name in members):
        return cloud_key(members)
    if f"{split}_pc" not in members:
        raise FileFaultError(f"no array `{split}_pc`; choose another split")
    return f"{split}_pc"


def _array(members: Mapping[str, Place], *names: str) -> NDArray[Any] | None:
    """The first of these arrays that there is."""
    name = next((name for name in names if name in members), None)
    return None if name is None else npy_array(bytes_of(members[name]))


def _names(members: Mapping[str, Place], *keys: str) -> list[str]:
    return [] if (array := _array(members, *keys)) is None else _texts(array)


def _texts(array: NDArray[Any]) -> list[str]:
    values = array.ravel().tolist()
    return [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values
    ]
