"""One HDF5 file, checked before any of its arrays is read."""

import math
from collections import Counter
from pathlib import Path
from typing import Any, get_args

import h5py
import numpy as np
from numpy.typing import NDArray

from robench import RobenchError, did_you_mean
from robench_datasets.common import MOST_CLOUDS, MOST_POINTS
from robench_datasets.stored import sidecars
from robench_datasets.stored.contents import Contents
from robench_datasets.stored.frame import Axis

USUAL_PREFIX = "ply_data_"
_LONGEST_ID = 256
_MOST_CHUNK_BYTES = 2**30
_HIGHEST_INDEX = 2**31 - 1


class _LayoutError(Exception):
    """A fault of the open file; `read` adds its path."""


def read(path: Path, points_so_far: int = 0) -> Contents:
    """A file's contents. `points_so_far`, from earlier files, counts against the size limit."""
    try:
        if not h5py.is_hdf5(path):
            raise _LayoutError(_what_it_is_instead(path))
        with h5py.File(path, "r") as file:
            return _contents(file, path, points_so_far)
    except _LayoutError as error:
        raise RobenchError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise RobenchError(f"{path}: an id or a name is not UTF-8; store them as UTF-8") from None
    except PermissionError:
        raise RobenchError(f"{path}: permission denied; make the file readable") from None
    except BlockingIOError:
        raise RobenchError(f"{path}: another program is writing it; close it there") from None
    # HDF5 reports damage through any of these, depending on where it lies.
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise RobenchError(
            f"{path}: the file is cut short or damaged; fetch or write it again (HDF5: {error})"
        ) from None


def _what_it_is_instead(path: Path) -> str:
    with path.open("rb") as stream:
        head = stream.read(512).lower()
    if not head:
        return "the file is empty; fetch or write it again"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the data; run `git lfs pull`"
    if b"<html" in head or b"<!doctype html" in head:
        return "a web page, not HDF5; download the file itself rather than the page that shows it"
    if head.startswith((b"pk\x03\x04", b"\x1f\x8b")):
        return "an archive, not HDF5; unpack it and name the .h5 file or its folder"
    return "not an HDF5 file; store the clouds in one, as `data` [samples, N, 3] and `label`"


def _contents(file: h5py.File, path: Path, points_so_far: int) -> Contents:
    data = _array(file, "data")
    count, size = _cloud_shape(data, points_so_far)
    label = _array(file, "label", (count,), (count, 1))
    normal = _array(file, "normal", data.shape) if "normal" in file else None
    pid = _array(file, "pid", (count, size)) if "pid" in file else None

    labels = _indices(label).reshape(count)
    classes, source = _names(file, "classes"), "the attribute `classes`"
    up = _up_axis(file, path)
    if not classes:
        classes, source = sidecars.class_names(path.parent), sidecars.CLASS_LIST
    _check_names(classes, source, labels, "label")
    parts, part_names = None, _names(file, "parts")
    if pid is not None:
        parts = _indices(pid)
        _check_names(part_names, "the attribute `parts`", parts, "pid")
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
    )


def _array(file: h5py.File, key: str, *shapes: tuple[int, ...], text: bool = False) -> h5py.Dataset:
    """An array that is stored in the file itself, and has one of the shapes if any are given."""
    link = file.get(key, getlink=True)
    if link is None:
        raise _LayoutError(
            f"no array `{key}` {did_you_mean(key, map(str, file))}; "
            "it needs `data` [samples, N, 3] and `label` [samples]"
        )
    # Following a link would let a file from a stranger read other files on this machine.
    if not isinstance(link, h5py.HardLink):
        raise _LayoutError(f"`{key}` is a link, which is not followed; store the array itself")
    array = file[key]
    if not isinstance(array, h5py.Dataset) or array.shape is None:
        raise _LayoutError(f"`{key}` is not an array; store one array under that name")
    if array.is_virtual or array.external:
        raise _LayoutError(f"`{key}` is kept in other files; store the array in this one")
    is_text = h5py.check_string_dtype(array.dtype) is not None
    if array.dtype.kind not in "iuf" and not (text and is_text):
        found = "text" if is_text else array.dtype
        raise _LayoutError(f"`{key}` holds {found}; store {'names' if text else 'plain numbers'}")
    if shapes and array.shape not in shapes:
        raise _LayoutError(f"`{key}` has shape {list(array.shape)}, not {list(shapes[0])}")
    if array.chunks and math.prod(array.chunks) * array.dtype.itemsize > _MOST_CHUNK_BYTES:
        raise _LayoutError(f"`{key}` has chunks of over 1 GiB; store it in smaller ones")
    return array


def _cloud_shape(data: h5py.Dataset, points_so_far: int) -> tuple[int, int]:
    shape = data.shape
    if 0 in shape:
        raise _LayoutError(f"`data` has shape {list(shape)}; it needs at least one cloud of points")
    if len(shape) != 3 or shape[2] != 3:
        advice = ""
        if len(shape) == 3 and shape[1] == 3:
            advice = "; its channels come first, so store data.transpose(0, 2, 1)"
        elif len(shape) == 3 and shape[2] > 3:
            advice = "; keep x, y and z in `data`, and any normals in `normal`"
        elif len(shape) == 2 and shape[1] == 3:
            advice = "; for a single cloud, store data[None]"
        raise _LayoutError(f"`data` has shape {list(shape)}, not [samples, N, 3]{advice}")
    count, size, _ = shape
    if count > MOST_CLOUDS or points_so_far + count * size > MOST_POINTS:
        raise _LayoutError(
            f"{count:,} clouds of {size:,} points take the dataset past the limit of "
            f"{MOST_CLOUDS:,} clouds or {MOST_POINTS:,} points in all; store a part of it"
        )
    if not data.id.get_storage_size():
        raise _LayoutError("`data` was declared but never written; write the file again")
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
        raise _LayoutError(f"the attribute `scale` is {scale}; store one positive number")
    return float(scale.item())


def _indices(array: h5py.Dataset) -> NDArray[np.int64]:
    values = array[()]
    is_index = (values >= 0) & (values <= np.int64(_HIGHEST_INDEX)) & (values == values.round())
    if not is_index.all():
        raise _LayoutError(
            f"`{array.name.lstrip('/')}` holds {values[~is_index][0]}; store whole numbers from 0"
        )
    return np.asarray(values, np.int64)


def _ids(file: h5py.File, count: int) -> list[str]:
    array = _array(file, "id", (count,), (count, 1), text=True)
    if array.dtype.itemsize <= _LONGEST_ID:
        ids = [_text(value) for value in array[()].reshape(count).tolist()]
        if max(map(len, ids)) <= _LONGEST_ID:
            return ids
    raise _LayoutError(f"`id` is too wide; store names of at most {_LONGEST_ID} characters")


def _names(file: h5py.File, attribute: str) -> tuple[str, ...]:
    return tuple(map(_text, np.ravel(file.attrs.get(attribute, ())).tolist()))


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _check_names(names: tuple[str, ...], source: str, indices: NDArray[np.int64], key: str) -> None:
    if not names:
        return
    if indices.max() >= len(names):
        raise _LayoutError(
            f"`{key}` goes up to {indices.max()}, but {source} has only {len(names)} names; "
            "list one name for each number, counting from 0"
        )
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise _LayoutError(f"{source} has '{name}' {times} times; list each name once")


def _up_axis(file: h5py.File, path: Path) -> str | None:
    if "up" in file.attrs:
        if (up := "".join(_names(file, "up")).lower()) not in get_args(Axis):
            raise _LayoutError(f"the attribute `up` is '{up}'; store x, y or z")
        return up
    if "classes" in file.attrs:
        return "z"
    # The usual files also have `faceId`, which tells them even after a renaming.
    return "y" if path.name.lower().startswith(USUAL_PREFIX) or "faceId" in file else None
