"""A stack: many clouds as one array `[samples, N, 3]`, in an HDF5, NPY or NPZ file."""

import hashlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench import Axis, RobenchError, did_you_mean, io, registry
from robench.io import Arrays, BadFileError, FilePath, as_indices, as_texts
from robench_datasets.layouts import modelnet40_c
from robench_datasets.layouts.layout import Options
from robench_datasets.layouts.naming import class_named
from robench_datasets.stored import sidecars
from robench_datasets.stored.clouds import StoredClouds, check_size

PAPERS_PREFIX = "ply_data_"
_MAX_ID_LENGTH = 256


def holds_one_cloud(path: FilePath, split: str = "test") -> bool:
    """Whether an array file holds a single cloud rather than a stack of clouds."""
    with suppress(RobenchError), io.reading(path), io.open_arrays(path) as file:
        array = file[_points_key(file, split)]
        if len(array.shape) == 3 and not array.dtype.names:
            return array.shape[0] == 1 and not _label_key(file, split)
        return not (_is_hdf5(path) and "label" in file)
    return False


@np.errstate(all="ignore")
def read_stack(path: FilePath, options: Options, points_so_far: int = 0) -> StoredClouds:
    """`points_so_far`, from earlier files of the same dataset, counts against the size limit."""
    with io.reading(path), io.open_arrays(path) as file:
        points, normals = _points_and_normals(file, options.split, points_so_far)
        _refuse_padding(file, *points.shape[:2])
        labels, classes, notes = _labels_and_classes(file, path, options, len(points))
        parts, part_names = _parts(file, points.shape[:2])
        up, mirrored = _frame(file, path, classes, options.split)
        contents = StoredClouds(
            name=path.name,
            points=points,
            labels=labels,
            ids=_ids(file, path, len(points)),
            normals=normals,
            parts=parts,
            classes=classes,
            part_names=part_names,
            up=up,
            mirrored=mirrored,
            notes=notes,
            checksums=(_md5(path),) if mirrored and _is_hdf5(path) else (),
        )
    is_modelnet40_c = modelnet40_c.FILE_NAME.fullmatch(path.name)
    return modelnet40_c.described(contents) if is_modelnet40_c else contents


def _is_hdf5(path: FilePath) -> bool:
    return path.suffix.lower() not in (".npy", ".npz")


def _points_key(file: Arrays, split: str) -> str:
    if "data" in file or not any(name.endswith("_pc") for name in file.names):
        return io.cloud_key(file.names)
    if f"{split}_pc" not in file:
        raise BadFileError(f"no array `{split}_pc`; choose another split")
    return f"{split}_pc"


def _label_key(file: Arrays, split: str) -> str | None:
    return next((key for key in (f"{split}_label", "label", "labels") if key in file), None)


def _read(file: Arrays, key: str, *shapes: tuple[int, ...]) -> NDArray[Any]:
    """An array that must have one of these shapes. It is returned in the first."""
    array = file[key]
    if array.shape not in shapes:
        raise BadFileError(f"`{key}` has shape {list(array.shape)}, not {list(shapes[0])}")
    if array.dtype.itemsize > 4 * _MAX_ID_LENGTH:
        raise _too_wide(key)
    return array.read().reshape(shapes[0])


def _too_wide(key: str) -> BadFileError:
    return BadFileError(f"`{key}` is too wide; store names of at most {_MAX_ID_LENGTH} characters")


def _read_column(file: Arrays, key: str, count: int) -> NDArray[Any]:
    return _read(file, key, (count,), (count, 1), (1, count))


def _points_and_normals(
    file: Arrays, split: str, points_so_far: int
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    array = file[key := _points_key(file, split)]
    if 0 in array.shape:
        raise BadFileError(f"`{key}` has shape {list(array.shape)}; it needs at least one cloud")
    if len(array.shape) != 3:
        advice = f"; for a single cloud, store {key}[None]" * (len(array.shape) == 2)
        raise BadFileError(f"`{key}` has shape {list(array.shape)}, not [samples, N, 3]{advice}")
    check_size(array.shape[0], max(array.shape[1:]), points_so_far)
    io.check_channels(array)
    points, normals, *_ = io.split_channels(array.read())
    if "normal" in file:
        normals = io.split_channels(_read(file, "normal", array.shape)).points
    points = _as_floats(points)
    if (scale := io.as_scale(file.attribute("scale"))) != 1:
        points = points * scale
    return points, None if normals is None else _as_floats(normals)


def _refuse_padding(file: Arrays, count: int, size: int) -> None:
    """An export pads its shorter clouds with zeros, which must not be read as points."""
    if "count" in file and file["count"].shape[:1] == (count,):
        fewest = as_indices(_read_column(file, "count", count), "count").min()
        if fewest < size:
            raise BadFileError(
                f"its clouds are padded (`count` goes down to {fewest} of {size} points), but a "
                "dataset's clouds have one size; score attacked clouds with `robench judge`"
            )


def _as_floats(values: NDArray[Any]) -> NDArray[Any]:
    # Doubles stay doubles until they are centred: a scan may lie far from the origin.
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)


def _labels_and_classes(
    file: Arrays, path: FilePath, options: Options, count: int
) -> tuple[NDArray[np.int64], tuple[str, ...], tuple[str, ...]]:
    """The labels, the class names, and a note if the class comes from the file's name."""
    folder = io.folder_of(path)
    if options.label:
        return np.zeros(count, np.int64), (options.label,), ()
    if key := _label_key(file, options.split):
        labels = _read_column(file, key, count)
    elif _is_hdf5(path):
        raise BadFileError(f"no array `label` {did_you_mean('label', file.names)}")
    elif label_file := sidecars.label_file(folder):
        with io.reading(label_file), io.open_arrays(label_file) as beside:
            labels = beside["data"].read().ravel()
        if len(labels) != count:
            raise BadFileError(f"{len(labels):,} labels in {label_file.name} for {count:,} clouds")
    elif modelnet40_c.FILE_NAME.fullmatch(path.name):
        raise BadFileError("it is named as in ModelNet40-C; put label.npy beside it")
    else:
        name = class_named(path.stem, Path(str(path)).resolve().parent.parts)
        return np.zeros(count, np.int64), (name,), ("class from file name",)

    if labels.dtype.kind in "SUO":
        names, labels = np.unique(as_texts(labels), return_inverse=True)
        return labels, as_texts(names), ()
    classes, source = as_texts(_metadata(file, path, "classes")), "`classes`"
    if not classes:
        classes, source = sidecars.class_names(folder), sidecars.CLASS_LIST
    labels = as_indices(labels, "label")
    _check_names(classes, source, labels, "label")
    return labels, classes, ()


def _parts(file: Arrays, shape: tuple[int, ...]) -> tuple[NDArray[Any] | None, tuple[str, ...]]:
    if "pid" not in file:
        return None, ()
    parts, names = as_indices(_read(file, "pid", shape), "pid"), as_texts(file.attribute("parts"))
    _check_names(names, "the attribute `parts`", parts, "pid")
    return parts, names


def _ids(file: Arrays, path: FilePath, count: int) -> NDArray[np.str_] | None:
    key = "ids" if "id" not in file and not _is_hdf5(path) else "id"
    ids = as_texts(_read_column(file, key, count)) if key in file else None
    if ids and max(map(len, ids)) > _MAX_ID_LENGTH:
        raise _too_wide(key)
    names = ids or sidecars.sample_names(path, count)
    return None if names is None else np.array(names, np.str_)


def _metadata(file: Arrays, path: FilePath, key: str) -> Any:
    """An attribute of an HDF5 file. An NPZ file, which has no attributes, uses an array."""
    return file[key].read() if key in file and not _is_hdf5(path) else file.attribute(key)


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
    file: Arrays, path: FilePath, classes: tuple[str, ...], split: str
) -> tuple[Axis | None, bool | None]:
    """The up axis, and whether the clouds are mirrored. Each is None if it is unknown."""
    if frame := io.as_frame(_metadata(file, path, "up"), _metadata(file, path, "mirrored")):
        return frame.up, frame.mirrored
    if file.attribute("classes") is not None:
        return "z", None
    # The papers' ModelNet40 files have `faceId`, which identifies them even after a renaming.
    # IF-Defense's files, with `test_pc`, are samples of those.
    if "faceId" in file or (f"{split}_pc" in file and "classes" not in file):
        return "y", True
    if not (_is_hdf5(path) and path.name.lower().startswith(PAPERS_PREFIX)):
        return None, None
    # ShapeNet-part's files, and those that users make with PointNet's script, have the same names.
    # So only ModelNet's classes, without part labels, mean that the clouds are mirrored.
    return "y", "pid" not in file and (not classes or registry.mirrored_when_y_up(classes))


def _md5(path: FilePath) -> str:
    """The file's MD5 sum, which is the checksum that public data loaders list for ModelNet40."""
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
    return f"md5:{digest.hexdigest()}"
