"""Finding a published dataset when no path is given."""

import os
from pathlib import Path

from platformdirs import user_data_path

from robench import RobenchError, registry
from robench_datasets.sources.places import reading


def home_of(name: str) -> Path:
    """The dataset in the data folder, under any name that it is known by; fetched if absent."""
    card = registry.card("datasets", name)
    root = Path(os.environ.get("ROBENCH_DATA") or user_data_path("robench")).expanduser()
    with reading(root):
        present = sorted(root.iterdir()) if root.is_dir() else []
    for known in (name, *card["folders"]):
        for path in present:
            if path.name.lower().removesuffix(".zip") == known.lower() and not _is_empty(path):
                return path

    url, cause = card["fetch"], "its authors give it out on request"
    target = root / (url.rpartition("/")[2] if "checksums" in card else name)
    if "checksums" in card and os.environ.get("ROBENCH_OFFLINE"):
        cause = "ROBENCH_OFFLINE is set"
    elif "checksums" in card:
        from robench_datasets.sources.download import DownloadError, download

        try:
            download(url, target, card["checksums"])
        except DownloadError as error:
            cause = f"the download failed ({error})"
        else:
            return target
    raise RobenchError(
        f"{name} is not in {root}, and {cause}. Fetch it from {url} and keep it as {target}, "
        f"or name your copy: {name}:path=FOLDER, or ROBENCH_DATA for the folder of all datasets"
    )


def _is_empty(path: Path) -> bool:
    return path.is_dir() and not any(path.glob("*"))
