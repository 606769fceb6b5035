"""One HDF5 file, checked before any of its arrays is read."""

import hashlib
import math
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from robench import Axis, RobenchError, registry
from robench.io import (
    Array,
    Arrays,
    BadFileError,
    FilePath,
    cloud_key,
    folder_of,
    open_arrays,
    reading,
)
from robench_datasets.stored import sidecars
from robench_datasets.stored.contents import Contents, check_size, indices

USUAL_PREFIX = "ply_data_"
_LONGEST_ID = 256


def read(path: FilePath, points_so_far: int = 0) -> Contents:
    """A file's contents. `points_so_far`, from earlier files, counts against the size limit."""
    with reading(path), open_arrays(path) as file:
        return _contents(file, path, points_so_far)


def holds_one_cloud(path: FilePath) -> bool:
    """Whether it is a bare cloud, [N, 3], rather than labelled clouds."""
    with suppress(RobenchError), reading(path), open_arrays(path) as file:
        return "label" not in file and len(file[cloud_key(file.names)].shape) == 2
    return False


def _contents(file: Arrays, path: FilePath, points_so_far: int) -> Contents:
    if "data" not in file:
        raise BadFileError("no array `data`; it needs `data` [samples, N, 3] and `label` [samples]")
    data = _array(file, "data")
    count, size = _cloud_shape(data, points_so_far)
    label = _array(file, "label", (count,), (count, 1))
    normal = _array(file, "normal", data.shape) if "normal" in file else None
    pid = _array(file, "pid", (count, size)) if "pid" in file else None

    labels = indices(label.read(), "label").reshape(count)
    classes, source = _names(file, "classes"), "the attribute `classes`"
    if not classes:
        classes, source = sidecars.class_names(folder_of(path)), sidecars.CLASS_LIST
    _check_names(classes, source, labels, "label")
    parts, part_names = None, _names(file, "parts")
    if pid is not None:
        parts = indices(pid.read(), "pid")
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


def _array(file: Arrays, key: str, *shapes: tuple[int, ...], text: bool = False) -> Array:
    """An array of numbers, or with `text` of names, in one of the shapes if any are given."""
    array = file[key]
    if array.dtype.kind not in "iuf" and not (text and array.is_text):
        found = "text" if array.is_text else array.dtype
        raise BadFileError(f"`{key}` holds {found}; store {'names' if text else 'plain numbers'}")
    if shapes and array.shape not in shapes:
        raise BadFileError(f"`{key}` has shape {list(array.shape)}, not {list(shapes[0])}")
    return array


def _cloud_shape(data: Array, points_so_far: int) -> tuple[int, int]:
    shape = data.shape
    if 0 in shape:
        raise BadFileError(f"`data` has shape {list(shape)}; it needs at least one cloud of points")
    if len(shape) != 3 or shape[2] != 3:
        advice = ""
        if len(shape) == 3 and shape[1] == 3:
            advice = "; its channels come first, so store data.transpose(0, 2, 1)"
        elif len(shape) == 3 and shape[2] > 3:
            advice = "; keep x, y and z in `data`, and any normals in `normal`"
        elif len(shape) == 2 and shape[1] == 3:
            advice = "; for a single cloud, store data[None]"
        raise BadFileError(f"`data` has shape {list(shape)}, not [samples, N, 3]{advice}")
    count, size, _ = shape
    check_size(count, size, points_so_far)
    return count, size


def _coordinates(array: Array, scale: float) -> NDArray[Any]:
    # Doubles stay doubles until they are centred: a scan may lie far from the origin.
    values: NDArray[Any] = array.read().astype(np.result_type(array.dtype, np.float32), copy=False)
    if scale != 1:
        values *= scale
    return values


def _scale(file: Arrays) -> float:
    if (stored := file.attribute("scale")) is None:
        return 1.0
    scale = np.asarray(stored)
    if scale.size != 1 or scale.dtype.kind not in "iuf" or not 0 < scale.item() < math.inf:
        raise BadFileError(f"the attribute `scale` is {scale}; store one positive number")
    return float(scale.item())


def _ids(file: Arrays, count: int) -> list[str]:
    array = _array(file, "id", (count,), (count, 1), text=True)
    if array.dtype.itemsize <= _LONGEST_ID:
        ids = [_text(value) for value in array.read().reshape(count).tolist()]
        if max(map(len, ids)) <= _LONGEST_ID:
            return ids
    raise BadFileError(f"`id` is too wide; store names of at most {_LONGEST_ID} characters")


def _names(file: Arrays, attribute: str) -> tuple[str, ...]:
    stored = file.attribute(attribute)
    return () if stored is None else tuple(map(_text, np.ravel(stored).tolist()))


def _text(value: object) -> str:
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:
        raise BadFileError("an id or a name is not UTF-8; store them as UTF-8") from None


def _check_names(names: tuple[str, ...], source: str, numbers: NDArray[np.int64], key: str) -> None:
    if not names:
        return
    if numbers.max() >= len(names):
        raise BadFileError(
            f"`{key}` goes up to {numbers.max()}, but {source} has only {len(names)} names; "
            "list one name for each number, counting from 0"
        )
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise BadFileError(f"{source} has '{name}' {times} times; list each name once")


def _frame(
    file: Arrays, path: FilePath, classes: tuple[str, ...]
) -> tuple[Axis | None, bool | None]:
    """The up axis and whether the clouds are mirrored; None for what the file does not tell."""
    if file.attribute("up") is not None:
        if (up := "".join(_names(file, "up")).lower()) not in get_args(Axis):
            raise BadFileError(f"the attribute `up` is '{up}'; store x, y or z")
        mirrored = "".join(_names(file, "mirrored")).lower()
        if mirrored not in ("", "0", "false", "1", "true"):
            raise BadFileError(f"the attribute `mirrored` is '{mirrored}'; store true or false")
        return cast(Axis, up), mirrored in ("1", "true")
    if file.attribute("classes") is not None:
        return "z", None
    # The papers' ModelNet40 files also have `faceId`, which tells them even after a renaming.
    if "faceId" in file:
        return "y", True
    if not path.name.lower().startswith(USUAL_PREFIX):
        return None, None
    # ShapeNet-part's files have the same names, and so have users' own, made by PointNet's script.
    return "y", "pid" not in file and (not classes or registry.mirrored_when_y_up(classes))


def _md5(path: FilePath) -> str:
    """Public loaders list MD5 sums for the papers' files."""
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, partial(hashlib.md5, usedforsecurity=False))  # type: ignore[call-overload]
    return f"md5:{digest.hexdigest()}"
