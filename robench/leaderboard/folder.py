"""A leaderboard's folder: its entries, and its maintainer's record of what was verified."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from robench.base.errors import RobenchError
from robench.base.escaping import printable
from robench.base.files import atomically
from robench.leaderboard.entry import LARGEST_ENTRY, Entry, explained
from robench.store.manifest import FILE_NAME

RECORD = "verified.jsonl"
EVIDENCE = "evidence"

# From the least to the most thoroughly checked.
STATUSES = {
    "unverified": "the rates follow from the verdicts, but nobody has checked the verdicts",
    "replayed": "the maintainer checked the clouds against the threat, and classified them again",
    "maintainer's run": "the maintainer of this leaderboard made the run",
    "re-run": "replayed, and the maintainer also ran the attack again on some samples",
}


class Checks(BaseModel):
    """What the maintainer has checked of the entry file with this hash."""

    sha256: str
    own_run: bool = False
    replayed: bool = False
    attacked_again: int | None = None
    fresh_robust_accuracy: float | None = None

    @property
    def confirms_attack(self) -> bool:
        """Replaying shows what the clouds do, but not which attack made them."""
        return self.own_run or self.attacked_again is not None

    @property
    def status(self) -> str:
        if self.replayed:
            return "replayed" if self.attacked_again is None else "re-run"
        return "maintainer's run" if self.own_run else "unverified"


@dataclass(frozen=True, eq=False)
class EntryFile:
    """An entry, with the path and the content of its file."""

    file: str
    content: bytes
    entry: Entry

    @cached_property
    def sha256(self) -> str:
        # Git may change the line ends.
        return hashlib.sha256(self.content.replace(b"\r\n", b"\n")).hexdigest()


@dataclass(frozen=True)
class Problem:
    """Why an entry fails. `kind` is the thing that is wrong: rate, cloud, weights, ..."""

    file: str
    kind: str
    text: str

    def __str__(self) -> str:
        return printable(f"{self.file}: {self.kind}: {self.text}")


def slug(text: str, length: int = 60) -> str:
    """Safe in a file's name and in a link, on every system."""
    return re.sub(r"[^a-z0-9.]+", "-", text.lower())[:length].strip("-.")


def file_of(entry: Entry) -> str:
    cell = slug(f"{entry.victim} {entry.defense} {entry.attack} {entry.threat} {entry.mode}")
    owner = slug(entry.name.replace(".", " "), 40) or "unnamed"
    return f"by-{owner}/{cell}-{entry.id}.json"


def read_entries(board: Path) -> tuple[list[EntryFile], list[Problem]]:
    """Every JSON file under the folder, but for hidden ones."""
    if not board.is_dir():
        raise RobenchError(f"{board} is not a leaderboard: there is no such folder")
    if (board / FILE_NAME).is_file():
        raise RobenchError(f"{board} is a run folder; `robench submit` makes entries of it")
    found, problems = [], []
    for path in sorted(board.rglob("*.json"), key=Path.as_posix):
        if any(part.startswith(".") for part in path.relative_to(board).parts):
            continue
        file = path.relative_to(board).as_posix()
        try:
            content = _content(path, LARGEST_ENTRY)
            found.append(EntryFile(file, content, Entry.parse(content)))
        except RobenchError as error:
            problems.append(Problem(file, "format", str(error)))
    return found, problems


def _content(path: Path, largest: int) -> bytes:
    # A link in a pull request could point at any file of the verifier's.
    if path.is_symlink() or not path.is_file():
        raise RobenchError("it is a link, or no plain file")
    if path.stat().st_size > largest:
        raise RobenchError(f"it is over the limit of {largest >> 20} MiB")
    return path.read_bytes()


def read_record(board: Path) -> dict[str, Checks] | None:
    """By the hash of the entry's file. None if the board keeps no record."""
    if not ((path := board / RECORD).exists() or path.is_symlink()):
        return None
    try:
        lines = filter(bytes.strip, _content(path, 16 * LARGEST_ENTRY).splitlines())
        return {each.sha256: each for each in map(Checks.model_validate_json, lines)}
    except RobenchError as error:
        raise RobenchError(f"{path}: {error}") from None
    except ValidationError as error:
        raise RobenchError(f"{path} is damaged: {explained(error)}") from None


def write_record(board: Path, checks: Iterable[Checks]) -> None:
    lines = sorted(each.model_dump_json(exclude_defaults=True) + "\n" for each in checks)
    with atomically(board / RECORD) as partial:
        partial.write_bytes("".join(lines).encode())
