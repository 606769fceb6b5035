"""One cloud in an NPY, NPZ or HDF5 file."""

from collections.abc import Collection
from typing import Any

from numpy.typing import NDArray

from robench_datasets.formats.containers import hdf5_array, hdf5_file, npy_array, npz_members
from robench_datasets.formats.shape import Shape, are_normals, check_count, from_fields
from robench_datasets.sources.places import FileFaultError, bytes_of

_CLOUD_KEYS = ("data", "points", "xyz", "pos", "pc", "pointcloud", "point_cloud", "vertices")
_NORMAL_KEYS = ("normal", "normals")
_MOST_CHANNELS = 15


def read_npy(data: bytes) -> Shape:
    return _cloud(npy_array(data))


def read_npz(data: bytes) -> Shape:
    members = npz_members(data)
    cloud = _cloud(npy_array(bytes_of(members[cloud_key(members)])))
    for key in members.keys() & _NORMAL_KEYS:
        normals = npy_array(bytes_of(members[key]))
        if normals.shape == cloud.points.shape and normals.dtype.kind == "f":
            cloud = cloud._replace(normals=normals)
    if "faces" not in members:
        return cloud
    faces = npy_array(bytes_of(members["faces"]))
    if faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
        raise FileFaultError("`faces` is not [triangles, 3] whole numbers")
    return cloud._replace(triangles=faces.astype("i8"))


def read_hdf5(data: bytes) -> Shape:
    with hdf5_file(data) as file:
        array = hdf5_array(file, cloud_key(list(map(str, file))))
        _check_shape(array.shape)
        if not array.id.get_storage_size():
            raise FileFaultError("its cloud was declared but never written; write the file again")
        return _cloud(array[()])


def cloud_key(keys: Collection[str]) -> str:
    """The name of the array that holds the coordinates."""
    for key in keys if len(keys) == 1 else _CLOUD_KEYS:
        if key in keys:
            return key
    found = ", ".join(repr(key) for key in list(keys)[:8]) or "none"
    raise FileFaultError(f"no array is called `points` or `data` (it has {found})")


def split_channels(array: NDArray[Any]) -> Shape:
    """Coordinates and any normals of [..., N, channels] or [..., channels, N]."""
    if array.dtype.kind not in "iuf":
        raise FileFaultError(f"it holds {array.dtype}; store plain numbers")
    if array.shape[-1] > _MOST_CHANNELS:
        array = array.swapaxes(-1, -2)
    if not 3 <= array.shape[-1] <= _MOST_CHANNELS:
        raise FileFaultError(f"its points have {array.shape[-1]} coordinates, not x, y and z")
    rest = array[..., 3:6]
    return Shape(array[..., :3], rest if are_normals(rest) else None)


def _cloud(array: NDArray[Any]) -> Shape:
    if array.dtype.names:
        check_count(array.size)
        return from_fields(array.reshape(-1))
    _check_shape(array.shape)
    return split_channels(array.reshape(array.shape[-2:]))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or shape[:-2] not in ((), (1,)) or min(shape[-2:]) > _MOST_CHANNELS:
        advice = "; name a file of several clouds on its own" if len(shape) == 3 else ""
        raise FileFaultError(f"its array has shape {list(shape)}, not [N, 3]{advice}")
    check_count(max(shape))
