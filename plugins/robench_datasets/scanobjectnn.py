"""ScanObjectNN."""

from functools import partial
from pathlib import Path
from typing import Literal

import robench
from robench import registry
from robench.io import FilePath, Tree
from robench_datasets.common import CloudSize, Split
from robench_datasets.layouts.layout import Options
from robench_datasets.stored.loading import load

Variant = Literal["pb_t50_rs", "obj_bg", "obj_only"]

_FILES = {
    "pb_t50_rs": ("main_split", "objectdataset_augmentedrot_scale75.h5"),
    "obj_bg": ("main_split", "objectdataset.h5"),
    "obj_only": ("main_split_nobg", "objectdataset.h5"),
}


def _is_scanobjectnn_download(path: Path) -> bool:
    return path.name == "h5_files.zip" or (path / "main_split").is_dir()


@robench.about(
    citation=registry.card("datasets", "scanobjectnn")["citation"], opens=_is_scanobjectnn_download
)
def scanobjectnn(
    *,
    path: Path | None = None,
    variant: Variant = "pb_t50_rs",
    split: Split = "test",
    points: CloudSize | None = None,
) -> robench.Dataset:
    """ScanObjectNN: scans of real objects in 15 classes, from its HDF5 files.

    Args:
        path: A folder, a zip archive or one file. By default `$ROBENCH_DATA/scanobjectnn`.
        variant: `pb_t50_rs` is shifted, rotated and scaled, and the hardest; `obj_bg` is the object
            with its background; `obj_only` is the object alone.
        split: The split to read.
        points: Keep this many points from the start of each cloud. By default 1,024.
    """
    return load(
        path, Options(split, points, card="scanobjectnn"), partial(_select_file, variant, split)
    )


def _select_file(variant: Variant, split: Split, tree: Tree) -> tuple[list[FilePath], str]:
    folder, ending = _FILES[variant]
    name = f"{'training' if split == 'train' else split}_{ending}"
    parents = {key: key.parent.name or tree.name for key in tree.named(name)}
    # Files taken out of their folder count too, but not those of another split or variant.
    keys = [key for key, parent in parents.items() if parent == folder] or [
        key for key, parent in parents.items() if "split" not in parent
    ]
    if len(keys) != 1:
        cause = "is there several times" if keys else "is not there"
        raise robench.RobenchError(
            f"{tree.path}: {folder}/{name} {cause}; choose another variant, or name one file"
        )
    return [tree.files[keys[0]]], f"scanobjectnn-{variant}" + "-train" * (split == "train")
