"""The source of `modelnet40-random`: one file for each shape, `<class>/<split>/<id>.npy`."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from robench import registry
from robench_datasets.stored.clouds import StoredClouds

NAME = "modelnet40-random"

_POINTS = 1024
_HEADER_BYTES = 128
_FILE_BYTES = _HEADER_BYTES + _POINTS * 3 * 4
_INT8_STEPS = 127
_MISSING_OR_DAMAGED = (OSError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def read(path: Path, split: str) -> StoredClouds | None:
    """Read a split. Return None unless the folder or archive has exactly the published files."""
    card = registry.card("datasets", NAME)
    if split not in card["splits"]:
        return None
    labels, ids = zip(*_samples(card, split), strict=True)
    names = [f"{id_.rpartition('_')[0]}/{split}/{id_}.npy" for id_ in ids]
    content = bytearray()
    try:
        with _opener(path, names[0]) as open_file:
            for name in names:
                with open_file(name) as file:
                    content += (part := file.read(_FILE_BYTES + 1))
                if len(part) != _FILE_BYTES:
                    return None
    except _MISSING_OR_DAMAGED:
        return None
    if hashlib.sha256(content).hexdigest() != card["splits"][split]["sha256"]:
        return None
    values = np.frombuffer(content, "<f4").reshape(len(ids), -1)[:, _HEADER_BYTES // 4 :]
    return StoredClouds(
        name=NAME,
        points=_rounded(values.reshape(len(ids), _POINTS, 3), split),
        labels=np.array(labels),
        ids=np.array(ids),
        normals=None,
        parts=None,
        classes=tuple(card["classes"]),
        part_names=(),
        up="z",
    )


def is_intact(archive: Path) -> bool:
    """Whether the archive holds both splits, with the right checksums."""
    return all(read(archive, split) for split in ("test", "train"))


def _samples(card: dict[str, Any], split: str) -> Iterator[tuple[int, str]]:
    """Labels and ids. In each class, the numbers of the test shapes follow the training shapes'."""
    splits = card["splits"]
    for label, name in enumerate(card["classes"]):
        first = 1 + (splits["train"]["shapes"][label] if split == "test" else 0)
        for number in range(first, first + splits[split]["shapes"][label]):
            yield label, f"{name}_{number:04d}"


@contextmanager
def _opener(path: Path, first: str) -> Iterator[Callable[[str], IO[bytes]]]:
    """Opens files by their names below the folder that holds the class folders."""
    if path.is_dir():
        root = path if (path / first).is_file() else path / "ModelNet40"
        yield lambda name: (root / name).open("rb")
        return
    with zipfile.ZipFile(path) as archive:
        found = (name for name in archive.namelist() if name.endswith(first))
        prefix = next(found, first).removesuffix(first)
        yield lambda name: archive.open(prefix + name)


def _rounded(points: np.ndarray, split: str) -> np.ndarray:
    """Round to float16 or int8, like the data behind the shipped weights and leaderboards.

    The dataset fingerprints in those leaderboards depend on this rounding.
    """
    if split == "test":
        return points.astype(np.float16).astype(np.float32)
    return np.round(points * _INT8_STEPS).astype(np.int8) * np.float32(1 / _INT8_STEPS)
