"""The cells of a run folder: their stored verdicts and clouds, and the `Result` of each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError
from robench.base.verdicts import Outcomes, Verdicts, majority
from robench.components.fingerprint import fingerprint
from robench.results.result import NAMES, Metric, Result, Setting
from robench.results.table import Record
from robench.store.blocks import Blocks, Columns
from robench.store.manifest import CellRecord, Invocation, Manifest, Part, SampleList, Shard

_NO_OUTCOMES = Outcomes(*np.empty((3, 0), bool))


@dataclass(frozen=True, eq=False)
class Cell:
    """One victim, defense, attack and threat of a run. Its files are read on first use."""

    record: CellRecord
    samples: SampleList
    blocks: Blocks
    invocations: Sequence[Invocation]
    in_shard: bool = field(default=False, kw_only=True)

    @property
    def whole(self) -> "Cell":
        """The cell that this one is a part of, or else itself."""
        return self

    @property
    def ids(self) -> list[str]:
        return self.samples.ids

    @property
    def size(self) -> int:
        return len(self.ids)

    @property
    def names(self) -> dict[str, str]:
        return {"dataset": self.samples.dataset, **{n: getattr(self.record, n) for n in NAMES[1:]}}

    @property
    def options(self) -> Mapping[str, Mapping[str, str]]:
        return self.record.options

    @cached_property
    def setting(self) -> Setting:
        record, data = self.record, self.samples
        compared = record.samples, record.threat, record.seed, record.draws_if_random
        return Setting(*compared, data.dataset, data.note, data.size, len(data.ids))

    def is_registered(self, kind: Part) -> bool:
        """Whether this component was asked for by its label alone, with no file or object."""
        label = unnumbered(getattr(self.record, kind))
        chain = [fingerprint(link, []) for link in re.split(r"\+(?!\d)", label)]
        return self.record.sources[kind] in (fingerprint(label, []), fingerprint(chain))

    @cached_property
    def done(self) -> int:
        """How many of its samples have a verdict."""
        ids = self.samples.ids
        if not self.record.key:
            return 0
        return len(ids) - len(self.blocks.missing(self.record.key, ids, whole=False))

    @cached_property
    def judged(self) -> Columns:
        """Its stored columns. Empty unless every sample is judged, since a part could be biased."""
        if self.done < len(self.samples.ids):
            return {}
        return self.blocks.read(self.record.key, self.samples.ids)

    @cached_property
    def columns(self) -> Columns:
        """The columns that its rates come from. Empty if they say nothing about robustness."""
        return {} if self.whole.only_violations else self.judged

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts.stored(self.judged)

    @cached_property
    def outcomes(self) -> Outcomes:
        return self.verdicts.outcomes

    @cached_property
    def only_violations(self) -> bool:
        """Whether the attack broke the threat on every sample that it could have fooled."""
        if not self.judged:
            return False
        broken, correct = self.outcomes.violations, self.outcomes.clean_correct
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
    def labels(self) -> NDArray[np.int64]:
        """Each sample's index into the dataset's classes."""
        return self.stored(self.samples.fingerprint, self.ids, skip=["points"])["label"]

    @cached_property
    def classes(self) -> NDArray[np.str_]:
        """The name of each sample's class."""
        names = self.samples.classes
        return np.array(names)[self.labels] if names else self.labels.astype(str)

    @property
    def clean_points(self) -> NDArray[np.float32]:
        return self.stored(self.samples.fingerprint, self.ids)["points"]

    @cached_property
    def attacked(self) -> Columns:
        """The attack's clouds, and its trace if it has one."""
        return self.stored(self.record.attack_key, self.ids)

    def stored(self, key: str, ids: Sequence[str], skip: Sequence[str] = ()) -> Columns:
        """The clouds under a key, which the folder must hold."""
        if lost := self.blocks.missing(key, ids):
            raise RobenchError(f"the run lacks the cloud of {lost[0]}; run its command again")
        return self.blocks.read(key, ids, skip)

    def of_samples(self, ids: Sequence[str]) -> "Cell":
        """The part of a finished cell that is about these samples."""
        return self._part(np.isin(self.ids, list(map(str, ids))))

    def by_class(self) -> list["Cell"]:
        """A part for each class. A cell with no results stays as it is."""
        if not self.columns or "class" in self.names:
            return [self]
        return [self._part(self.classes == name, name) for name in np.unique(self.classes).tolist()]

    def _part(self, members: NDArray[np.bool_], class_name: str | None = None) -> "Cell":
        shared = self.record, self.samples, self.blocks, self.invocations
        return PartCell(*shared, self, members, class_name)

    def result(self, flags: Sequence[str] = ()) -> Result:
        """Its result. Flags are given, because some come from comparing it with other cells."""
        record, stored, (status, reason) = self.record, self.judged, self.status
        passes = ("forward_passes", "backward_passes")
        means = {name: float(stored[name].mean()) if stored else None for name in passes}
        return Result(
            self.setting,
            *(record.victim, record.defense, record.attack, record.mode, record.surrogate),
            outcomes=self.outcomes if self.columns else _NO_OUTCOMES,
            metrics=self._metrics(bool(self.columns)),
            load_classes=lambda: self.classes,
            registered_attack=unnumbered(record.attack) if self.is_registered("attack") else "",
            draws=record.draws,
            shuffle=record.shuffle,
            forward_passes=means["forward_passes"],
            backward_passes=means["backward_passes"],
            robench_version=self.made_by.robench[0] if stored else "",
            flags=flags,
            status=status,
            notes=list(self._notes()),
            class_name=self.names.get("class"),
            options=record.options,
            details=self._details() | {"reason": reason},
        )

    def _metrics(self, finished: bool) -> dict[str, Metric]:
        metrics = {
            each.name: Metric(
                each.summary,
                each.shown,
                self.judged[f"metric.{each.name}"] if finished else np.empty(0),
            )
            for each in self.record.metrics
        }
        measure = self.setting.threat_model.measure
        if finished and measure in ("added", "dropped") and measure not in metrics:
            # Runs of robench 0.3.0 did not store these counts.
            size = self.stored(self.samples.fingerprint, self.ids[:1])["points"].shape[1]
            mask = self.stored(self.record.attack_key, self.ids, skip=["points"])["mask"]
            counts = mask[:, size:].sum(1) if measure == "added" else (~mask[:, :size]).sum(1)
            metrics[measure] = Metric("median", "always", counts.astype(float))
        return metrics

    def _details(self) -> Record:
        stored = self.judged
        return {
            "violations": int(self.outcomes.violations.sum()) if stored else None,
            "seconds": float(self._seconds.sum()) if stored else None,
            # The median, since a first block may wait for kernels to load.
            "ms_per_sample": 1000 * float(np.median(stored["attack_seconds"])) if stored else None,
            "gradient": self.record.gradient,
            "fingerprint": self.samples.fingerprint,
            "victim_frame": self.record.frame,
            "dataset_frame": self.samples.frame,
            "run_date": self.made_by.started[:10] if stored else "",
        }

    @property
    def _seconds(self) -> NDArray[np.float64]:
        return self.judged["attack_seconds"] + self.judged["judge_seconds"]

    def _notes(self) -> Iterator[str]:
        record, (status, reason) = self.record, self.status
        if status == "not applicable":
            yield f"n/a: {record.attack}: {reason}."
        elif status == "failed":
            yield f"failed: {reason}"
        elif status == "unfinished" and self.in_shard:
            yield "unfinished: a shard has only its part; `robench merge` joins the parts."
        elif status == "unfinished":
            yield "unfinished: run the same command again to continue."
        if violations := [text for text in self.columns.get("violation", ()) if text]:
            ((commonest, _),) = Counter(t.partition(":")[0] for t in violations).most_common(1)
            example = next(text for text in violations if text.startswith(commonest))
            yield (
                f"violations: {len(violations)} by {record.attack} on {record.victim}, scored as "
                f"the clean cloud (such as {example})."
            )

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
            "robust": self.outcomes.robust,
            "success": self.outcomes.success,
            "violation": stored["violation"],
            **{metric.name: stored[f"metric.{metric.name}"] for metric in self.record.metrics},
            "forward_passes": stored["forward_passes"],
            "backward_passes": stored["backward_passes"],
            "seconds": self._seconds,
        }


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
    def names(self) -> dict[str, str]:
        return self.parent.names | ({} if self.class_name is None else {"class": self.class_name})


def unnumbered(label: str) -> str:
    """Without the `#2` that tells a run's different components of one label apart."""
    return re.sub(r"#\d+$", "", label)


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
