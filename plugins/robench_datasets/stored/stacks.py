"""Many clouds in one NPY or NPZ file."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench import RobenchError, registry
from robench.io import (
    Arrays,
    BadFileError,
    cloud_key,
    open_arrays,
    reading,
    split_channels,
    stack_size,
)
from robench_datasets.layouts.naming import class_named
from robench_datasets.layouts.plan import Request
from robench_datasets.stored import sidecars
from robench_datasets.stored.contents import Contents, check_size, indices

_LABEL_FILES = ("label.npy", "labels.npy")
_MODELNET40_C = re.compile(
    r"data_(original|(background|cutout|density(_inc)?|distortion(_rbf(_inv)?)?|gaussian|impulse"
    r"|lidar|occlusion|rotation|scale|shear|uniform|upsampling)_[1-5])"
)
_UNCORRUPTED = "data_original.npy"

logger = logging.getLogger("robench")


def stack_of_folder(folder: Path) -> Path | None:
    """The file to read, if the folder has stacks beside their labels, as ModelNet40-C's has."""
    if not _label_file(folder):
        return None
    stacks = [file for file in sorted(folder.glob("[!.]*.npy")) if stack_size(file)]
    if len(stacks) <= 1:
        return next(iter(stacks), None)
    example = next(file for file in stacks if file.name != _UNCORRUPTED)
    if folder / _UNCORRUPTED not in stacks:
        raise RobenchError(
            f"{folder}: each of its {len(stacks)} files is a dataset; name one, such as {example}"
        )
    logger.warning(
        f"{folder}: reading {_UNCORRUPTED}, the clouds without corruption; "
        f"for one of the {len(stacks) - 1} others, name its file, such as {example}"
    )
    return folder / _UNCORRUPTED


def read_stack(path: Path, request: Request) -> Contents | None:
    """None if the file has a single cloud."""
    with reading(path), open_arrays(path) as file, np.errstate(all="ignore"):
        array = file[_key(file, request.split)]
        labels = _first(file, f"{request.split}_label", "label", "labels")
        if len(array.shape) != 3 or array.dtype.names or (array.shape[0] == 1 and labels is None):
            return None
        if 0 in array.shape:
            raise BadFileError(f"its array has shape {list(array.shape)}, and so no points")
        count = array.shape[0]
        check_size(count, max(array.shape[1:]))
        clouds = split_channels(array.read())

        classes = _names(file, "classes")
        label_file = _label_file(path.parent) if labels is None and not request.label else None
        if label_file:
            with reading(label_file), open_arrays(label_file) as beside:
                labels = beside["data"].read()
            classes = classes or list(sidecars.class_names(path.parent))
        remarks: tuple[str, ...] = ()
        if labels is None or request.label:
            labels = np.zeros(count)
            classes = [request.label or class_named(path.stem, path.resolve().parent.parts)]
            remarks = () if request.label else ("class from file name",)
        if labels.size != count:
            where = f" in {label_file.name}" if label_file else ""
            raise BadFileError(f"{labels.size:,} labels{where} for {count:,} clouds")
        if labels.dtype.kind in "SU":
            found, labels = np.unique(_texts(labels), return_inverse=True)
            classes = found.tolist()
        ids = _names(file, "id", "ids")
        # IF-Defense samples the papers' ModelNet40, and keeps its frame.
        is_if_defense = f"{request.split}_pc" in file and "classes" not in file
        precise = np.result_type(array.dtype, np.float32)
        contents = Contents(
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
        if corruption := _MODELNET40_C.fullmatch(path.stem):
            if not label_file and not request.label:
                raise BadFileError("it is named as in ModelNet40-C; put label.npy beside it")
            return _as_modelnet40_c(contents, corruption[1])
        return contents


def _as_modelnet40_c(contents: Contents, corruption: str) -> Contents:
    """It is made from the papers' ModelNet40. Corruptions that add points put them last."""
    return replace(
        contents,
        name=f"modelnet40-c-{corruption}",
        classes=contents.classes or tuple(registry.card("datasets", "modelnet40")["classes"]),
        up="y",
        mirrored=True,
        keep_all_points=True,
    )


def _label_file(folder: Path) -> Path | None:
    return next((folder / name for name in _LABEL_FILES if (folder / name).is_file()), None)


def _key(file: Arrays, split: str) -> str:
    if not any(name.endswith("_pc") for name in file.names):
        return cloud_key(file.names)
    if f"{split}_pc" not in file:
        raise BadFileError(f"no array `{split}_pc`; choose another split")
    return f"{split}_pc"


def _first(file: Arrays, *names: str) -> NDArray[Any] | None:
    """The first of these arrays that there is."""
    return next((file[name].read() for name in names if name in file), None)


def _names(file: Arrays, *keys: str) -> list[str]:
    return [] if (array := _first(file, *keys)) is None else _texts(array)


def _texts(array: NDArray[Any]) -> list[str]:
    values = array.ravel().tolist()
    return [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values
    ]
