"""Finding a published dataset when no path is given."""

import hashlib
import os
from functools import partial
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from robench import RobenchError, registry
from robench.io import reading
from robench_datasets.sources import random_copy


def data_folder() -> Path:
    return Path(os.environ.get("ROBENCH_DATA") or user_data_path("robench")).expanduser()


def local_copy(name: str) -> Path | None:
    """Find the dataset in the data folder, under any of its known names, or return None."""
    with reading(root := data_folder()):
        present = sorted(root.iterdir()) if root.is_dir() else []
    for known in (name, *registry.card("datasets", name)["folders"]):
        for path in present:
            if path.name.lower().removesuffix(".zip") == known.lower() and not _is_empty(path):
                return path
    return None


def home_of(name: str) -> Path:
    """Return the dataset's path in the data folder, after downloading it if it is not there."""
    if path := local_copy(name):
        return path
    card, root = registry.card("datasets", name), data_folder()
    url, target = card["fetch"], root / card.get("archive", name)
    if "archive" not in card:
        cause = "its authors give it out on request"
    elif os.environ.get("ROBENCH_OFFLINE"):
        cause = "ROBENCH_OFFLINE is set"
    else:
        from robench_datasets.sources.download import DownloadError, download

        mirror = os.environ.get("ROBENCH_MIRROR")
        source = f"{mirror.rstrip('/')}/{target.name}" if mirror else url
        try:
            download(source, target, partial(_is_intact, card))
        except DownloadError as error:
            cause = f"the download{' from ROBENCH_MIRROR' * bool(mirror)} failed ({error})"
        else:
            return target
    raise RobenchError(
        f"{name} is not in {root}, and {cause}. Fetch it from {url} and keep it as {target}, "
        f"or name your copy: {name}:path=FOLDER, or ROBENCH_DATA for the folder of all datasets"
    )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_intact(card: dict[str, Any], archive: Path) -> bool:
    if "sha256" in card:
        return bool(sha256_of(archive) == card["sha256"])
    return random_copy.is_intact(archive)


def _is_empty(path: Path) -> bool:
    return path.is_dir() and not any(path.glob("*"))
