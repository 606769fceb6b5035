"""Recognising which version of a published dataset some data is, so that tables can name it.

A published dataset exists in several samplings, called copies here. Its card, a file in
`registry/datasets`, lists them by the checksums of their files or the fingerprint of their data.
"""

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
    """The copy that a card lists under this dataset's fingerprint, if there is one."""
    for name in registry.names("datasets"):
        for copy in registry.card("datasets", name).get("copies", ()):
            if copy["fingerprint"] == dataset.fingerprint:
                return Copy(copy["name"], copy["note"])
    return None


def needs_archive_checksum(path: Path) -> bool:
    """Whether `path` is named like a published archive that only its own checksum can identify.

    That is so if the card lists no checksums for the files inside the archive.
    """
    cards = (registry.card("datasets", name) for name in registry.names("datasets"))
    return any(
        path.name == card["archive"] and "files" not in card for card in cards if "sha256" in card
    )


def published_copy(checksums: Sequence[str], split: str) -> Copy | None:
    """The copy whose published archive or files have these checksums, or "partial" for a part."""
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
    """Whether it has the classes of a published dataset, and so could be mistaken for it."""
    cards = (registry.card("datasets", name) for name in registry.names("datasets"))
    return any(set(dataset.classes) == set(card["classes"]) for card in cards)
