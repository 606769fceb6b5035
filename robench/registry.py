"""The data that ships with robench: dataset cards, checkpoints and suites."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from robench.errors import RobenchError, did_you_mean

Section = Literal["checkpoints", "datasets", "suites"]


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
