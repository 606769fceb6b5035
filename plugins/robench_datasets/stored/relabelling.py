"""Mapping the labels of stored files to the classes of a published dataset, such as ModelNet10."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robench import Dataset, RobenchError, registry
from robench_datasets.stored.clouds import StoredClouds


def part_names(card: dict[str, Any]) -> tuple[str, ...]:
    """Parts numbered within their class, such as `chair_1`."""
    counts = zip(card["classes"], card.get("parts", ()), strict=False)
    return tuple(f"{name}_{part + 1}" for name, count in counts for part in range(count))


def relabelled(contents: StoredClouds, name: str, path: Path) -> StoredClouds:
    """Keep the samples in the classes of the dataset `name`, and number the classes as it does."""
    card = registry.card("datasets", name)
    wanted = tuple(card["classes"])
    all_classes = tuple(registry.card("datasets", card.get("subset_of", name))["classes"])
    highest = contents.labels.max()
    stored = contents.classes or (wanted if highest < len(wanted) else all_classes)
    if highest >= len(stored):
        raise RobenchError(
            f"{path}: label {highest} is not one of {card['title']}'s; "
            "to open other data, give only its path"
        )
    _check_classes(stored, all_classes, name, path)

    numbers = {Dataset.plain_name(each): number for number, each in enumerate(wanted)}
    matched = np.array([numbers.get(Dataset.plain_name(each), -1) for each in stored])
    labels, known = matched[contents.labels], int((matched >= 0).sum())
    contents = replace(contents, labels=labels, classes=wanted, up=contents.up or card.get("up"))
    if known < len(wanted):
        contents = replace(contents, notes=(*contents.notes, f"{known} of {len(wanted)} classes"))
    if (parts := contents.parts) is not None and not contents.part_names:
        contents = replace(contents, part_names=part_names(card))
        if contents.part_names and (part := parts.max()) >= len(contents.part_names):
            raise RobenchError(f"{path}: part {part} is not one of {card['title']}'s")
    if known == len(stored):
        return contents
    if labels.max() < 0:
        raise RobenchError(f"{path}: no sample is of a class of {name}; try {card['subset_of']}")
    return replace(contents.take(np.flatnonzero(labels >= 0)), name=f"{name}-of-{contents.name}")


def _check_classes(
    stored: tuple[str, ...], all_classes: tuple[str, ...], name: str, path: Path
) -> None:
    allowed = set(map(Dataset.plain_name, all_classes))
    if unknown := [each for each in stored if Dataset.plain_name(each) not in allowed]:
        raise RobenchError(
            f"{path}: it has the class '{min(unknown)}', so it is not {name}; give only its path"
        )
    for other in registry.names("datasets"):
        card = registry.card("datasets", other)
        if card.get("subset_of") == name and set(stored) == set(card["classes"]):
            raise RobenchError(
                f"{path}: it lists {len(stored)} classes, so it is not {name}; "
                f"open it with {other}:path=..."
            )
