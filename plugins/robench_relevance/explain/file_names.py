"""File names for samples and classes, whose own names may hold any character."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

_LONGEST_STEM = 80


def file_stems(names: Sequence[str]) -> list[str]:
    """A safe file name for each name, distinct even on a file system that ignores case."""
    stems = [
        re.sub(r"[^\w-]|^-", "_", name, flags=re.ASCII)[:_LONGEST_STEM] or "_" for name in names
    ]
    uses = Counter(stem.lower() for stem in stems)
    return [
        stem if stem == name and uses[stem.lower()] == 1 else f"{stem}.{_digest(name)}"
        for stem, name in zip(stems, names, strict=True)
    ]


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
