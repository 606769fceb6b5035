"""A cell's stored verdicts as rows: one for each sample, and one for the cell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError
from robench.base.statistics import rate_of, shared_ranks
from robench.base.verdicts import Verdicts, majority
from robench.store.blocks import Blocks, Columns
from robench.store.manifest import (
    CellRecord,
    Invocation,
    Manifest,
    MetricRecord,
    Part,
    SampleList,
    Shard,
)

Row = dict[str, Any]

NAMES = ("dataset", "victim", "defense", "attack", "threat", "mode", "surrogate")

_OWN_COLUMNS = """
    dataset victim defense attack threat mode seed samples rank violations forward_passes
    backward_passes seconds ms_per_sample shuffle draws status reason dataset_size dataset_note
    fingerprint id class label clean_prediction prediction robust success violation
    surrogate target gradient flags robench_version run_date victim_frame dataset_frame
"""
RESERVED_COLUMNS = frozenset(_OWN_COLUMNS.split())


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell of a run, with its results if it has them all."""

    record: CellRecord
    samples: SampleList
    blocks: Blocks
    invocations: Sequence[Invocation]
    in_shard: bool = field(default=False, kw_only=True)

    @cached_property
    def done(self) -> int:
        ids = self.samples.ids
        if not self.record.key:
            return 0
        return len(ids) - len(self.blocks.missing(self.record.key, ids, whole=False))

    @cached_property
    def judged(self) -> Columns:
        """Empty unless every sample is judged: the first few are no fair sample of a failure."""
        if self.done < len(self.samples.ids):
            return {}
        return self.blocks.read(self.record.key, self.samples.ids)

    @cached_property
    def columns(self) -> Columns:
        """What its rates are computed from. Empty if they would say nothing about robustness."""
        return {} if self.whole.only_violations else self.judged

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts.stored(self.judged)

    @cached_property
    def only_violations(self) -> bool:
        """Whether no valid cloud was tried on any sample that there was to fool."""
        if not self.judged:
            return False
        broken, correct = self.verdicts.violations, self.verdicts.clean_right
        return bool(broken[correct].all() if correct.any() else broken.all())

    @cached_property
    def made_by(self) -> Invocation:
        """The last command that made any of its clouds, which a later one may have reused."""
        if "invocation" in self.judged:
            ids = set(self.judged["invocation"])
            candidates = [each for each in self.invocations if each.id in ids]
        else:
            # Formats 1 and 2 name no command, so it is the last that started before the blocks.
            written = self.blocks.last_written(self.record.attack_key, self.ids)
            candidates = [e for e in self.invocations if not e.id and e.started <= written]
        return max(candidates, key=lambda each: each.started, default=self.invocations[0])

    @property
    def status(self) -> tuple[str, str]:
        """`ok`, `not applicable`, `failed` or `unfinished`, and the reason."""
        if self.record.not_applicable:
            return "not applicable", self.record.not_applicable
        if self.record.error:
            return "failed", self.record.error
        if self.whole.only_violations:
            example = next(filter(None, self.whole.judged["violation"]))
            return "failed", f"attack {self.record.attack} gave only violations ({example})"
        if not self.columns:
            return "unfinished", f"{self.done} of {len(self.samples.ids)} samples are done"
        return "ok", ""

    @property
    def setting(self) -> dict[str, object]:
        """Cells are compared only if this is the same."""
        return self.record.model_dump(
            include={"samples", "threat", "mode", "seed", "draws_if_random"}
        )

    @property
    def names(self) -> Row:
        return {"dataset": self.samples.dataset, **{n: getattr(self.record, n) for n in NAMES[1:]}}

    @property
    def whole(self) -> "Cell":
        """The cell that this one is a part of, or else itself."""
        return self

    @property
    def ids(self) -> list[str]:
        return self.samples.ids

    @property
    def labels(self) -> NDArray[np.int64]:
        """Each sample's index into the dataset's classes."""
        return self.blocks.read(self.samples.fingerprint, self.ids, ["points"])["label"]

    @cached_property
    def classes(self) -> NDArray[np.str_]:
        """The name of each sample's class."""
        labels = self.labels
        return (
            np.array(self.samples.classes)[labels] if self.samples.classes else labels.astype(str)
        )

    @property
    def clean_points(self) -> NDArray[np.float32]:
        return self.stored(self.samples.fingerprint, self.ids)["points"]

    @cached_property
    def attacked(self) -> Columns:
        """The attack's clouds, and its trace if it has one."""
        return self.stored(self.record.attack_key, self.ids)

    def stored(self, key: str, ids: Sequence[str]) -> Columns:
        """The clouds under a key, which the folder must hold."""
        if lost := self.blocks.missing(key, ids):
            raise RobenchError(f"the run lacks the cloud of {lost[0]}; run its command again")
        return self.blocks.read(key, ids)

    @property
    def _shared(self) -> tuple[CellRecord, SampleList, Blocks, Sequence[Invocation]]:
        return self.record, self.samples, self.blocks, self.invocations

    def of_samples(self, ids: Sequence[str]) -> "Cell":
        """The part of a finished cell that is about these samples."""
        members = np.isin(self.ids, list(map(str, ids)))
        return PartCell(*self._shared, self, members)

    def by_class(self) -> list["Cell"]:
        """A cell for each class; one with no results stays as it is."""
        if not self.columns or "class" in self.names:
            return [self]
        return [
            PartCell(*self._shared, self, self.classes == name, name)
            for name in np.unique(self.classes).tolist()
        ]

    @property
    def size(self) -> int:
        return len(self.ids)

    def sample_columns(self) -> dict[str, Any]:
        """What is known of each sample."""
        stored, verdicts = self.judged, self.verdicts
        return {
            **self.names,
            "seed": self.record.seed,
            "id": stored["id"],
            "class": self.classes,
            "label": verdicts.labels,
            "clean_prediction": majority(verdicts.clean_votes, verdicts.labels),
            "prediction": majority(verdicts.attacked_votes, verdicts.labels),
            **({} if verdicts.targets is None else {"target": verdicts.targets}),
            "robust": verdicts.robust,
            "success": verdicts.success,
            "violation": stored["violation"],
            **{metric.name: stored[f"metric.{metric.name}"] for metric in self.record.metrics},
            "forward_passes": stored["forward_passes"],
            "backward_passes": stored["backward_passes"],
            "seconds": stored["attack_seconds"] + stored["judge_seconds"],
        }

    def row(self, rank: int | None) -> Row:
        """The cell's figures; None where it has none."""
        stored = self.columns
        row: Row = {**self.names, "samples": self.size, "rank": rank}
        for metric in self.record.metrics:
            values = stored.get(f"metric.{metric.name}", np.empty(0))
            if stored and metric.summary == "median":
                values = values[self.verdicts.success]
            row |= _summary(metric, values[~np.isnan(values)])
        row |= dict.fromkeys(
            ("violations", "forward_passes", "backward_passes", "seconds", "ms_per_sample")
        )
        if stored := self.judged:
            row["violations"] = int(self.verdicts.violations.sum())
            row["forward_passes"] = float(stored["forward_passes"].mean())
            row["backward_passes"] = float(stored["backward_passes"].mean())
            row["seconds"] = float((stored["attack_seconds"] + stored["judge_seconds"]).sum())
            # The median, since a first block may wait for kernels to load.
            row["ms_per_sample"] = 1000 * float(np.median(stored["attack_seconds"]))
        row |= self.record.model_dump(include={"shuffle", "draws", "seed", "gradient"})
        row["status"], row["reason"] = self.status
        row["dataset_size"], row["dataset_note"] = self.samples.size, self.samples.note
        row["fingerprint"] = self.samples.fingerprint
        row["victim_frame"], row["dataset_frame"] = self.record.frame, self.samples.frame
        row["robench_version"] = self.made_by.versions.get("robench", "") if stored else ""
        row["run_date"] = self.made_by.started[:10] if stored else ""
        return row


@dataclass(frozen=True, eq=False)
class PartCell(Cell):
    """Some samples of a finished cell, such as those of one class."""

    parent: Cell
    members: NDArray[np.bool_]
    class_name: str | None = None

    @property
    def whole(self) -> Cell:
        return self.parent.whole

    @cached_property
    def ids(self) -> list[str]:
        return self.judged["id"].tolist()

    @cached_property
    def judged(self) -> Columns:
        return {column: values[self.members] for column, values in self.parent.judged.items()}

    @cached_property
    def classes(self) -> NDArray[np.str_]:
        return self.parent.classes[self.members]

    @property
    def names(self) -> Row:
        return self.parent.names | ({} if self.class_name is None else {"class": self.class_name})


def cells_of(folder: Path, manifest: Manifest) -> list[Cell]:
    """The manifest's cells. Different components with one label are numbered."""
    # In formats 1 and 2, a victim's version leaves out any weights that its file loads itself.
    weights = {each.versions["victim"]: each.weights for each in manifest.cells if each.weights}

    def identity(record: CellRecord, kind: Part) -> tuple[str, ...]:
        version = record.versions[kind]
        own_weights = record.weights or weights.get(version, "") if kind == "victim" else ""
        return version, record.sources[kind], own_weights

    versions: dict[tuple[str, str], dict[object, None]] = defaultdict(dict)
    for record in manifest.cells:
        for kind in record.versions:
            versions[kind, getattr(record, kind)][identity(record, kind)] = None

    def numbered(record: CellRecord) -> CellRecord:
        labels: dict[str, str] = {}
        for kind in record.versions:
            if len(known := list(versions[kind, label := getattr(record, kind)])) > 1:
                labels[kind] = f"{label}#{known.index(identity(record, kind)) + 1}"
        return record.model_copy(update=labels) if labels else record

    blocks = Blocks(folder)
    lists = manifest.sample_lists
    shard = manifest.invocations[-1].shard if manifest.invocations else None
    shared = shard.starts if shard and shard.count > 1 else {}
    return [
        Cell(
            numbered(each),
            lists[each.samples],
            blocks,
            manifest.invocations,
            in_shard=Shard.place_of(each) in shared,
        )
        for each in manifest.cells
    ]


def _summary(metric: MetricRecord, values: NDArray[np.float64]) -> Row:
    if metric.summary == "rate":
        return rate_of(metric.name, values == 1)
    middle = np.median if metric.summary == "median" else np.mean
    value = float(middle(values)) if len(values) else nan
    return {metric.column: value if np.isfinite(value) else None}


def ranks_of(cells: Sequence[Cell]) -> dict[Cell, int]:
    """Each attack's rank among those on the same victim, defense and setting."""
    rivals = defaultdict(list)
    for cell in cells:
        if cell.record.ranked and cell.columns:
            record = cell.record
            pipeline = record.victim, record.defense, record.draws, record.surrogate
            rivals[*cell.setting.values(), pipeline, cell.names.get("class")].append(cell)
    return {
        cell: rank
        for group in rivals.values()
        for cell, rank in zip(group, shared_ranks([c.verdicts.success for c in group]), strict=True)
    }
