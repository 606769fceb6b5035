"""What the dataset cards know about a dataset's origin."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import robench
from robench import registry


class Copy(NamedTuple):
    """How tables name and describe a known copy of a dataset."""

    name: str
    note: str


def known_copy(dataset: robench.Dataset) -> Copy | None:
    """The entry that a card has for exactly this data."""
    for name in registry.names("datasets"):
        for copy in registry.card("datasets", name).get("copies", ()):
            if copy["fingerprint"] == dataset.fingerprint:
                return Copy(copy["name"], copy["note"])
    return None


def has_archive_name(path: Path) -> bool:
    """Whether it may be a published archive whose files have no checksums of their own."""
    cards = (registry.card("datasets", name) for name in registry.names("datasets"))
    return any(
        path.name == card["archive"] and "files" not in card for card in cards if "sha256" in card
    )


def published_copy(checksums: Sequence[str], split: str) -> Copy | None:
    """The dataset whose published archive or files have these checksums."""
    for name in registry.names("datasets") if checksums else ():
        card = registry.card("datasets", name)
        if list(checksums) == [f"sha256:{card.get('sha256')}"]:
            return _published(name, split)
        for files_split, listed in card.get("files", {}).items():
            copy = _published(name, files_split)
            if list(checksums) == listed:
                return copy
            if set(checksums) < set(listed):
                share = f"{len(set(checksums))} of the papers' {len(listed)} files"
                return Copy(f"{copy.name}-partial", f"{files_split} split; {share}")
    return None


def _published(name: str, split: str) -> Copy:
    return Copy(name if split == "test" else f"{name}-{split}", f"{split} split; the papers' files")


def has_published_classes(dataset: robench.Dataset) -> bool:
    """Whether its classes are those of a card, so that a reader might take it for that data."""
    cards = (registry.card("datasets", name) for name in registry.names("datasets"))
    return any(set(dataset.classes) == set(card["classes"]) for card in cards)
