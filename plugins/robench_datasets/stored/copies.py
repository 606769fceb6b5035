"""What the dataset cards know about a dataset's origin."""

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


def has_published_classes(dataset: robench.Dataset) -> bool:
    """Whether its classes are those of a card, so that a reader might take it for that data."""
    cards = (registry.card("datasets", name) for name in registry.names("datasets"))
    return any(set(dataset.classes) == set(card["classes"]) for card in cards)
