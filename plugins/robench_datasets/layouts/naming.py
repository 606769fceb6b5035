"""What the names of files and folders say about a cloud."""

import re
from collections.abc import Sequence
from functools import cache

from robench import Dataset, registry

SPLIT_WORD = re.compile(r"(?<![a-z])(test|train|val)(?:ing|id|idation)?(?![a-z])")


def split_named(name: str) -> str | None:
    """The split that a folder is called after: `test` for `Testing`."""
    word = SPLIT_WORD.fullmatch(name.lower())
    return word[1] if word else None


def class_named(stem: str, folders: Sequence[str]) -> str:
    """The class of a file outside class folders: `night_stand` for `night_stand_0201`.

    The folder's name is used instead if the file name has no text before its first digit, or if
    only the folder is named after a class of a published dataset.
    """
    own = re.split(r"\d", stem)[0].strip(" _-.(")
    folder = next((name for name in reversed(folders) if not split_named(name)), "")
    for name in (own, folder):
        if Dataset.plain_name(name) in _published_classes():
            return name
    return own or folder or stem


@cache
def _published_classes() -> set[str]:
    cards = (registry.card("datasets", name) for name in registry.names("datasets"))
    return {Dataset.plain_name(name) for card in cards for name in card["classes"]}
