"""The data that ships with robench: dataset cards, checkpoints and suites."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from robench.base.errors import RobenchError, did_you_mean

Section = Literal["checkpoints", "datasets", "suites"]

_OLD_NAME = re.compile(r"(modelnet10-of-)?modelnet40(?=(-train)?(-\d+pts)*(:|$))")


def folder(section: Section) -> Path:
    """Where a section's files are."""
    return Path(str(files("robench_registry"))) / section


def names(section: Section) -> list[str]:
    """The names of a section's cards."""
    return sorted(path.stem for path in folder(section).glob("*.toml"))


def card(section: Section, name: str) -> dict[str, Any]:
    """One card's contents."""
    if name not in (known := names(section)):
        raise RobenchError(f"unknown {section[:-1]} '{name}' {did_you_mean(name, known)}")
    return tomllib.loads((folder(section) / f"{name}.toml").read_text(encoding="utf-8"))


def mirrored_when_y_up(classes: Sequence[str], count: int = 0) -> bool:
    """Whether y-up clouds of these classes are usually mirror images, as ModelNet's are.

    Without names, `count` classes are taken for those of a whole dataset of that size.
    """
    from robench.base.data import (
        Dataset,  # NumPy is slow to import, and `--help` reads the registry.
    )

    own = set(map(Dataset.plain_name, classes))
    return any(
        own == set(map(Dataset.plain_name, each["classes"]))
        if classes
        else count == len(each["classes"]) and "subset_of" not in each
        for each in (card("datasets", name) for name in names("datasets"))
        if each.get("mirrored_when_y_up")
    )


def current_name(text: str, *, note: str = "", fingerprint: str = "") -> str:
    """A stored dataset name or spec as it is today, given the data's note or fingerprint.

    Up to 0.3.0, `modelnet40` stood for the copy that is now `modelnet40-random` too.
    """
    if not (old := _OLD_NAME.match(text)):
        return text
    copies = card("datasets", "modelnet40-random")["copies"]
    if not any(note.startswith(c["note"]) or fingerprint == c["fingerprint"] for c in copies):
        return text
    suffix, _, options = text[old.end() :].partition(":")
    kept = ",".join(each for each in options.split(",") if not re.match("(up|mirrored)=", each))
    return f"{old[0]}-random{suffix}:{kept}".removesuffix(":")
