"""One cloud in an NPY, NPZ or HDF5 file."""

import math
from collections.abc import Collection
from typing import Any

from numpy.typing import NDArray

from robench.io.arrays import HDF5_SUFFIXES, Array, open_arrays
from robench.io.files import BadFileError, FilePath, reading
from robench.io.polygons import triangulate
from robench.io.shape import Shape, are_normals, check_count, from_fields

SUFFIXES = ARRAY_SUFFIXES = (".npy", ".npz", *HDF5_SUFFIXES)

_CLOUD_KEYS = ("data", "points", "xyz", "pos", "pc", "pointcloud", "point_cloud", "vertices")
_MAX_CHANNELS = 15


def read(file: FilePath) -> Shape:
    with open_arrays(file) as arrays:
        array = arrays[cloud_key(arrays.names)]
        if array.dtype.names:
            check_count(math.prod(array.shape))
            cloud = from_fields(array.read().reshape(-1))
        else:
            _check_shape(array.shape)
            check_channels(array)
            cloud = split_channels(array.read().reshape(array.shape[-2:]))
        for normals in (arrays[key] for key in ("normal", "normals") if key in arrays):
            if normals.shape == cloud.points.shape and normals.dtype.kind == "f":
                cloud = cloud._replace(normals=normals.read())
        if "faces" not in arrays:
            return cloud
        faces = arrays["faces"]
        if len(faces.shape) != 2 or faces.shape[1] < 3 or faces.dtype.kind not in "iu":
            raise BadFileError("`faces` is not [faces, corners] whole numbers")
        check_count(faces.shape[0], "faces")
        sizes = [faces.shape[1]] * faces.shape[0]
        return cloud._replace(triangles=triangulate(cloud.points, faces.read(), sizes))


def stack_size(file: FilePath) -> int | None:
    """How many clouds an NPY file `[samples, N, 3]` holds, by its header. None for other files."""
    if file.suffix.lower() != ".npy":
        return None
    with reading(file), open_arrays(file) as arrays:
        shape = arrays["data"].shape
    return shape[0] if len(shape) == 3 else None


def cloud_key(keys: Collection[str]) -> str:
    """The name of the array that holds the coordinates."""
    for key in keys if len(keys) == 1 else _CLOUD_KEYS:
        if key in keys and key != "label":
            return key
    found = ", ".join(repr(key) for key in list(keys)[:8]) or "none"
    raise BadFileError(f"no array is called `points` or `data` (it has {found})")


def check_channels(array: Array | NDArray[Any]) -> None:
    """Refuse an array unless one of its last two axes can hold x, y and z. No data is read."""
    if array.dtype.kind not in "iuf":
        raise BadFileError(f"it holds {array.dtype}; store plain numbers")
    channels = array.shape[-2] if array.shape[-1] > _MAX_CHANNELS else array.shape[-1]
    if not 3 <= channels <= _MAX_CHANNELS:
        raise BadFileError(f"its points have {channels} coordinates, not x, y and z")


def split_channels(array: NDArray[Any]) -> Shape:
    """Coordinates and any normals of `[..., N, channels]` or `[..., channels, N]`."""
    check_channels(array)
    if array.shape[-1] > _MAX_CHANNELS:
        array = array.swapaxes(-1, -2)
    rest = array[..., 3:6]
    return Shape(array[..., :3], rest if are_normals(rest) else None)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or shape[:-2] not in ((), (1,)) or min(shape[-2:]) > _MAX_CHANNELS:
        advice = "; name a file of several clouds on its own" if len(shape) == 3 else ""
        raise BadFileError(f"its array has shape {list(shape)}, not [N, 3]{advice}")
    check_count(max(shape))
