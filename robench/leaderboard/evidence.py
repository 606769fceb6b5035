"""An entry's attacked clouds: two arrays in a safetensors file, named by its hash."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from robench.base.errors import RobenchError
from robench.base.files import atomically
from robench.leaderboard.entry import LARGEST_EVIDENCE, Entry, Evidence
from robench.store.blocks import Columns

# Distances cost the square of this, so a file must not be free to choose it.
MOST_POINTS = 1 << 17


def path_of(evidence: Evidence, folder: Path) -> Path:
    return folder / f"{evidence.sha256}.safetensors"


def write(attacked: Columns, folder: Path, url: str = "") -> Evidence:
    """Cells that share their clouds share the file."""
    content = save({name: np.ascontiguousarray(attacked[name]) for name in ("points", "mask")})
    if len(content) > LARGEST_EVIDENCE or attacked["mask"].shape[1] > MOST_POINTS:
        raise RobenchError(
            f"an entry's clouds may take {LARGEST_EVIDENCE >> 20:,} MiB, with {MOST_POINTS:,} "
            "points each; run with a --limit"
        )
    evidence = Evidence(sha256=hashlib.sha256(content).hexdigest(), bytes=len(content))
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    with atomically(path := path_of(evidence, folder)) as partial:
        partial.write_bytes(content)
    return evidence.model_copy(update={"url": url and f"{url.rstrip('/')}/{path.name}"})


def read(entry: Entry, folder: Path) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The points `[samples, M, 3]` and their mask, if the file is the one that the entry names."""
    with path_of(entry.evidence, folder).open("rb") as file:
        content = file.read(entry.evidence.bytes + 1)
    if hashlib.sha256(content).hexdigest() != entry.evidence.sha256:
        raise RobenchError("the file of clouds was changed: its SHA-256 is not the entry's")
    try:
        arrays = load(content)
        points, mask = arrays["points"], arrays["mask"]
    except (SafetensorError, KeyError, ValueError, TypeError):
        raise RobenchError("the file does not hold the arrays points and mask") from None
    fits = mask.ndim == 2 and points.shape == (*mask.shape, 3) and len(mask) == entry.samples
    if not fits or (points.dtype, mask.dtype) != (np.float32, np.bool_):
        raise RobenchError(
            f"points are {points.dtype} {list(points.shape)}, not float32 [{entry.samples}, M, 3] "
            "with a bool mask"
        )
    if mask.shape[1] > MOST_POINTS:
        raise RobenchError(f"its clouds have over {MOST_POINTS:,} points")
    return points.copy(), mask.copy()
