"""One HDF5 file, checked before any of its arrays is read."""

import hashlib
import math
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any, cast, get_args

import h5py
import numpy as np
from numpy.typing import NDArray

from robench import Axis, RobenchError, registry
from robench_datasets.formats.arrays import cloud_key
from robench_datasets.formats.containers import hdf5_array, hdf5_file
from robench_datasets.sources.places import FileFaultError, Place, folder_of, reading
from robench_datasets.stored import sidecars
from robench_datasets.stored.contents import Contents, check_size, indices

USUAL_PREFIX = "ply_data_"
_LONGEST_ID = 256


def read(path: Place, points_so_far: int = 0) -> Contents:
    """A file's contents. `points_so_far`, from earlier files, counts against the size limit."""
    with reading(path), hdf5_file(path) as file:
        return _contents(file, path, points_so_far)


def holds_one_cloud(path: Place) -> bool:
    """Whether it is a bare cloud, [N, 3], rather than labelled clouds."""
    with suppress(RobenchError), reading(path), hdf5_file(path) as file:
        return "label" not in file and hdf5_array(file, cloud_key(list(map(str, file)))).ndim == 2
    return False


def _contents(file: h5py.File, path: Place, points_so_far: int) -> Contents:
    data = hdf5_array(file, "data")
    count, size = _cloud_shape(data, points_so_far)
    label = hdf5_array(file, "label", (count,), (count, 1))
    normal = hdf5_array(file, "normal", data.shape) if "normal" in file else None
    pid = hdf5_array(file, "pid", (count, size)) if "pid" in file else None

    labels = indices(label[()], "label").reshape(count)
    classes, source = _names(file, "classes"), "the attribute `classes`"
    if not classes:
        classes, source = sidecars.class_names(folder_of(path)), sidecars.CLASS_LIST
    _check_names(classes, source, labels, "label")
    parts, part_names = None, _names(file, "parts")
    if pid is not None:
        parts = indices(pid[()], "pid")
        _check_names(part_names, "the attribute `parts`", parts, "pid")
    up, mirrored = _frame(file, path, classes)
    ids = _ids(file, count) if "id" in file else sidecars.sample_names(path, count)

    return Contents(
        name=path.name,
        points=_coordinates(data, _scale(file)),
        labels=labels,
        ids=None if ids is None else np.array(ids, np.str_),
        normals=None if normal is None else _coordinates(normal, 1),
        parts=parts,
        classes=classes,
        part_names=part_names if pid is not None else (),
        up=up,
        mirrored=mirrored,
        checksums=(_md5(path),) if mirrored else (),
    )


def _cloud_shape(data: h5py.Dataset, points_so_far: int) -> tuple[int, int]:
    shape = data.shape
    if 0 in shape:
        raise FileFaultError(
            f"`data` has shape {list(shape)}; it needs at least one cloud of points"
        )
    if len(shape) != 3 or shape[2] != 3:
        advice = ""
        if len(shape) == 3 and shape[1] == 3:
            advice = "; its channels come first, so store data.transpose(0, 2, 1)"
        elif len(shape) == 3 and shape[2] > 3:
            advice = "; keep x, y and z in `data`, and any normals in `normal`"
        elif len(shape) == 2 and shape[1] == 3:
            advice = "; for a single cloud, store data[None]"
        raise FileFaultError(f"`data` has shape {list(shape)}, not [samples, N, 3]{advice}")
    count, size, _ = shape
    check_size(count, size, points_so_far)
    if not data.id.get_storage_size():
        raise FileFaultError("`data` was declared but never written; write the file again")
    return count, size


def _coordinates(array: h5py.Dataset, scale: float) -> NDArray[Any]:
    # Doubles stay doubles until they are centred: a scan may lie far from the origin.
    values: NDArray[Any] = array[()].astype(np.result_type(array.dtype, np.float32), copy=False)
    if scale != 1:
        values *= scale
    return values


def _scale(file: h5py.File) -> float:
    scale = np.asarray(file.attrs.get("scale", 1))
    if scale.size != 1 or scale.dtype.kind not in "iuf" or not 0 < scale.item() < math.inf:
        raise FileFaultError(f"the attribute `scale` is {scale}; store one positive number")
    return float(scale.item())


def _ids(file: h5py.File, count: int) -> list[str]:
    array = hdf5_array(file, "id", (count,), (count, 1), text=True)
    if array.dtype.itemsize <= _LONGEST_ID:
        ids = [_text(value) for value in array[()].reshape(count).tolist()]
        if max(map(len, ids)) <= _LONGEST_ID:
            return ids
    raise FileFaultError(f"`id` is too wide; store names of at most {_LONGEST_ID} characters")


def _names(file: h5py.File, attribute: str) -> tuple[str, ...]:
    return tuple(map(_text, np.ravel(file.attrs.get(attribute, ())).tolist()))


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _check_names(names: tuple[str, ...], source: str, numbers: NDArray[np.int64], key: str) -> None:
    if not names:
        return
    if numbers.max() >= len(names):
        raise FileFaultError(
            f"`{key}` goes up to {numbers.max()}, but {source} has only {len(names)} names; "
            "list one name for each number, counting from 0"
        )
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise FileFaultError(f"{source} has '{name}' {times} times; list each name once")


def _frame(
    file: h5py.File, path: Place, classes: tuple[str, ...]
) -> tuple[Axis | None, bool | None]:
    """The up axis and whether the clouds are mirrored; None for what the file does not tell."""
    if "up" in file.attrs:
        if (up := "".join(_names(file, "up")).lower()) not in get_args(Axis):
            raise FileFaultError(f"the attribute `up` is '{up}'; store x, y or z")
        mirrored = "".join(_names(file, "mirrored")).lower()
        if mirrored not in ("", "0", "false", "1", "true"):
            raise FileFaultError(f"the attribute `mirrored` is '{mirrored}'; store true or false")
        return cast(Axis, up), mirrored in ("1", "true")
    if "classes" in file.attrs:
        return "z", None
    # The papers' ModelNet40 files also have `faceId`, which tells them even after a renaming.
    if "faceId" in file:
        return "y", True
    if not path.name.lower().startswith(USUAL_PREFIX):
        return None, None
    # ShapeNet-part's files have the same names, and so have users' own, made by PointNet's script.
    return "y", "pid" not in file and (not classes or registry.mirrored_when_y_up(classes))


def _md5(path: Place) -> str:
    """Public loaders list MD5 sums for the papers' files."""
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, partial(hashlib.md5, usedforsecurity=False))  # type: ignore[call-overload]
    return f"md5:{digest.hexdigest()}"
