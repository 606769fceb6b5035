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
    """The samples of one dataset that some cells were measured on, and their source's frame.

    `spec` is the registered name and options that give the data, if any do. `selection` says
    whether `--limit` gives these samples. Formats 1 and 2 have neither.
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
    """A metric, as far as a report needs to know it."""

    name: str
    summary: Summary
    shown: Shown


class CellRecord(BaseModel):
    """One victim, defense, attack and threat, and where its results are.

    For each component, `sources` has a hash of how it was asked for, and `versions`
    one of its code, files and options. Labels alone can be the same for different things.
    `weights` is a hash of the victim's code and tensors, and `tensors` one of its tensors alone.
    `observations` has the keys under which the components' files and outputs are stored.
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
        """A later cell with the same identity is this one, made again."""
        parts = self.victim, self.defense, self.attack, *sorted(self.sources.items())
        return *parts, self.threat, self.mode, self.seed, self.draws_if_random


class Shard(BaseModel):
    """One of `count` parts of a command. A cell's blocks are assigned to them round-robin.

    Attributes:
        index: From 1.
        block: The samples in a block.
        starts: For each cell with work, by `place_of`, its first block's position in that order.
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
        """Which of a cell's samples are this shard's."""
        start = self.starts[self.place_of(cell)]
        return [
            name
            for position, name in enumerate(ids)
            if (start + position // self.block) % self.count == self.index - 1
        ]


class Invocation(BaseModel):
    """One command that worked in the folder. Each result names the one that made it by `id`."""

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
        """This manifest with a newer command's cells.

        An older cell stays unless a newer one of the same identity covers its samples. Even then
        its results stay until the newer command has `finished` that cell without a failure.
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
