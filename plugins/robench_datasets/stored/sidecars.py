"""The files beside a stack of clouds: labels, class names, sample names and lists of files."""

import re
from pathlib import PureWindowsPath

from robench import RobenchError
from robench.io import FilePath, folder_of
from robench_datasets.sources import lists

CLASS_LIST = "shape_names.txt"


def class_names(folder: FilePath) -> tuple[str, ...]:
    """The folder's class list; empty if it has none."""
    return lists.class_names(file) if (file := folder / CLASS_LIST).is_file() else ()


def label_file(folder: FilePath) -> FilePath | None:
    files = (folder / name for name in ("label.npy", "labels.npy"))
    return next((file for file in files if file.is_file()), None)


def listed_files(listing: FilePath) -> list[str]:
    """The base names in a list of files; empty if there is no such list."""
    # A Windows path splits at either kind of slash.
    lines = lists.lines_of(listing) if listing.is_file() else []
    return [PureWindowsPath(line).name for line in lines]


def sample_names(file: FilePath, count: int) -> list[str] | None:
    """The ids for `ply_data_test0.h5` from `ply_data_test_0_id2file.json`, if that is there."""
    sidecar = folder_of(file) / (re.sub(r"_?(\d+)$", r"_\1", file.stem) + "_id2file.json")
    if not sidecar.is_file():
        return None
    if len(entries := lists.names_in_json(sidecar)) != count:
        raise RobenchError(
            f"{sidecar}: {len(entries)} names for the {count} clouds of {file.name}; "
            "restore it, or remove it to number the samples instead"
        )
    return [PureWindowsPath(entry).stem for entry in entries]
