"""The layout of ModelNet40-C: NPY files of many clouds each, and one file of labels."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from robench import RobenchError, registry
from robench.io import stack_size
from robench_datasets.stored import sidecars
from robench_datasets.stored.clouds import StoredClouds

FILE_NAME = re.compile(
    r"data_(original|(background|cutout|density(_inc)?|distortion(_rbf(_inv)?)?|gaussian|impulse"
    r"|lidar|occlusion|rotation|scale|shear|uniform|upsampling)_[1-5])\.npy"
)
_UNCORRUPTED = "data_original.npy"

logger = logging.getLogger("robench")


def file_to_read(folder: Path) -> Path | None:
    """Choose the file to read from a folder. Return None if the folder is not in this layout."""
    if not sidecars.label_file(folder):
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


def described(contents: StoredClouds) -> StoredClouds:
    """Add what its files do not state: they have the classes and frame of the papers' ModelNet40.

    All points are kept, because the corruptions that add points put them last.
    """
    return replace(
        contents,
        name="modelnet40-c-" + contents.name.removeprefix("data_").removesuffix(".npy"),
        classes=contents.classes or tuple(registry.card("datasets", "modelnet40")["classes"]),
        up="y",
        mirrored=True,
        keep_all_points=True,
    )
