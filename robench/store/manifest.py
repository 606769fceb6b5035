"""What a run folder holds: its cells, their samples, and the commands that made them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, PositiveInt, StringConstraints, ValidationError, model_validator

from robench import registry
from robench.base.about import Access, Shown, Summary
from robench.base.errors import RobenchError, first_problem
from robench.base.files import atomically
from robench.threats.threat import Threat

FORMAT = 3
FILE_NAME = "manifest.json"

Part = Literal["victim", "defense", "attack", "surrogate"]
Mode = Literal["unaware", "adaptive", "transfer"]
Key = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]*$")]


class SampleList(BaseModel):
    """The samples of one dataset on which some cells were evaluated.

    `frame` is the coordinate frame of the dataset's source files. `spec` is the dataset's
    registered name with its options, if it has one. `selection` is `limit` if `--limit` gives these
    samples. Formats 1 and 2 have neither `spec` nor `selection`.
    """

    dataset: str
    note: str
    fingerprint: Key
    size: int
    classes: list[str]
    ids: list[str]
    frame: str = ""
    spec: str = ""
    selection: Literal["", "limit", "ids"] = ""

    @model_validator(mode="after")
    def _with_current_name(self) -> Self:
        self.dataset = registry.current_name(
            self.dataset, note=self.note, fingerprint=self.fingerprint
        )
        return self


class MetricRecord(BaseModel):
    """A metric's name, how it is aggregated over samples, and when tables show it."""

    name: str
    summary: Summary
    shown: Shown


class CellRecord(BaseModel):
    """One combination of victim, defense, attack and threat, and the keys of its results.

    Two different components can have the same label, so each also has two hashes. The one in
    `sources` covers how the user named it, and the one in `versions` covers its code, files and
    options. `weights` is a hash of the victim's code and tensors, and `tensors` of its tensors
    alone. `observations` lists the keys that `robench.store.observations` uses for this cell.
    """

    samples: Key
    victim: str
    defense: str
    attack: str
    threat: str
    mode: str
    seed: int
    draws_if_random: int
    ranked: bool
    metrics: list[MetricRecord]
    options: dict[str, dict[str, str]]
    sources: dict[Part, Key]
    versions: dict[Part, Key]
    surrogate: str = ""
    suite: str = ""
    gradient: Literal["", "exact", "bpda"] = ""
    access: Access | None = None
    undefended: bool = False
    probabilities: bool = False
    surrogate_fails: bool = False
    card_accuracy: float | None = None
    shuffle: bool = False
    draws: int = 1
    mixes_samples: bool = False
    frame: str = ""
    weights: Key = ""
    tensors: Key = ""
    defense_weights: Key | None = None
    observations: list[Key] = []
    attack_key: Key = ""
    key: Key = ""
    not_applicable: str = ""
    error: str = ""

    @property
    def unbounded(self) -> bool:
        return Threat.read(self.threat).unbounded

    @property
    def targeted(self) -> bool:
        return Threat.read(self.threat).targeted

    @property
    def identity(self) -> tuple[object, ...]:
        """What identifies the cell: a later cell with the same identity is a rerun of this one."""
        parts = self.victim, self.defense, self.attack, *sorted(self.sources.items())
        return *parts, self.threat, self.mode, self.seed, self.draws_if_random


class Shard(BaseModel):
    """One of `count` parts of a command. A cell's blocks are assigned to them round-robin.

    Attributes:
        index: The number of this shard, counted from 1.
        block: The number of samples in a block.
        starts: Maps `place_of(cell)` to the position of the cell's first block among all blocks.
    """

    index: PositiveInt
    count: PositiveInt
    block: PositiveInt
    starts: dict[Key, int]

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    @staticmethod
    def place_of(cell: CellRecord) -> str:
        return cell.key + cell.samples

    def share(self, cell: CellRecord, ids: Sequence[str]) -> list[str]:
        """Return those of a cell's samples that are assigned to this shard."""
        start = self.starts[self.place_of(cell)]
        return [
            name
            for position, name in enumerate(ids)
            if (start + position // self.block) % self.count == self.index - 1
        ]


class Invocation(BaseModel):
    """One command that wrote to the folder. Each result stores the `id` of its command."""

    id: str = ""
    command: list[str]
    started: str
    device: str
    versions: dict[str, str]
    code: str = ""
    libraries: dict[str, str] = {}
    shard: Shard | None = None

    @property
    def robench(self) -> tuple[str, str]:
        """The version of robench, and the hash of its code."""
        return self.versions.get("robench", ""), self.code


class Manifest(BaseModel):
    """The table of contents of a run folder."""

    robench_format: int = FORMAT
    invocations: list[Invocation] = []
    sample_lists: dict[Key, SampleList] = {}
    cells: list[CellRecord] = []

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / FILE_NAME
        if not path.is_file():
            why = f"it has no {FILE_NAME}" if folder.exists() else "it does not exist"
            raise RobenchError(f"{folder} is not a run folder: {why}")
        try:
            content = json.loads(path.read_bytes())
            if (found := content["robench_format"]) > FORMAT:
                raise RobenchError(
                    f"{folder} has format {found}, but this robench reads up to {FORMAT}; upgrade"
                )
            manifest = cls.model_validate(content)
        except ValidationError as error:
            raise RobenchError(f"{path} is damaged at {first_problem(error)[0]}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise RobenchError(f"{path} is damaged, or is not a robench manifest") from None
        if any(cell.samples not in manifest.sample_lists for cell in manifest.cells):
            raise RobenchError(f"{path} is damaged: a cell's sample list is missing")
        return manifest

    def write(self, folder: Path) -> None:
        with atomically(folder / FILE_NAME) as partial:
            partial.write_text(self.model_dump_json(indent=1), encoding="utf-8")

    def updated(self, newer: "Manifest", *, finished: bool) -> "Manifest":
        """Return this manifest with the cells of a newer command added.

        An old cell is dropped only if a new cell has the same identity and all of its samples. If
        the old cell has other results, it is also kept until the new one has `finished` without an
        error.
        """
        lists = self.sample_lists | newer.sample_lists
        covers = {
            (old, new): lists[old].fingerprint == lists[new].fingerprint
            and set(lists[old].ids) <= set(lists[new].ids)
            for old in self.sample_lists
            for new in newer.sample_lists
        }

        def replaces(new: CellRecord, old: CellRecord) -> bool:
            same = (new.key, new.samples) == (old.key, old.samples)
            done = finished and not new.error
            return covers[old.samples, new.samples] and (same or done or bool(old.error))

        successors = defaultdict(list)
        for cell in newer.cells:
            successors[cell.identity].append(cell)
        kept = [
            old
            for old in self.cells
            if not any(replaces(new, old) for new in successors[old.identity])
        ]
        cells = kept + newer.cells
        return Manifest(
            invocations=self.invocations + newer.invocations,
            sample_lists={cell.samples: lists[cell.samples] for cell in cells},
            cells=cells,
        )
