"""From a matrix to cells, each with the key of all that decides it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from robench.components.component import Configured
from robench.components.fingerprint import core_fingerprint
from robench.data import Dataset
from robench.engine.failures import Failures
from robench.engine.pipeline import Pipeline, Victim
from robench.engine.referee import Referee
from robench.errors import RobenchError
from robench.store.blocks import key_of
from robench.store.manifest import CellRecord, Manifest, MetricRecord, Part, SampleList
from robench.threats.threat import Threat

_TRIAL_CLOUDS = 2
_VERBS = {"moves": "moved", "adds": "added", "drops": "dropped"}


@dataclass(frozen=True)
class Matrix:
    """Every victim under every attack, defense and threat, on some samples."""

    dataset: Dataset
    ids: Sequence[str]
    victims: Sequence[Configured]
    attacks: Sequence[Configured]
    defenses: Sequence[Configured]
    threats: Sequence[Threat]
    metrics: Sequence[Configured]
    seed: int
    draws: int


@dataclass(frozen=True)
class Judging:
    """One cell: a job's clouds, put before one pipeline."""

    record: CellRecord
    pipeline: Pipeline
    clean_key: str


@dataclass(frozen=True, eq=False)
class Job:
    """One attack on one victim under one threat: made once, and judged in each of its cells."""

    name: str
    key: str
    referee: Referee
    ids: Sequence[str]
    victim: Victim
    attack: Configured
    threat: Threat
    metrics: Sequence[Configured]
    cells: list[Judging]


@dataclass
class Plan:
    """The cells to report, and the jobs that fill them."""

    device: torch.device
    failures: Failures
    manifest: Manifest = field(default_factory=Manifest)
    jobs: list[Job] = field(default_factory=list)
    identities: set[tuple[object, ...]] = field(default_factory=set)


def make_plan(matrices: Sequence[Matrix], device: torch.device, failures: Failures) -> Plan:
    """Load the victims, try each pipeline, and work out the keys."""
    plan = Plan(device, failures)
    for matrix in matrices:
        planner = _MatrixPlanner(plan, matrix)
        for victim in matrix.victims:
            planner.add_victim(victim)
    return plan


def why_not_applicable(attack: Configured, threat: Threat) -> str:
    """The reason why an attack cannot work under a threat, or ""."""
    facts = attack.about
    if facts.changes and not threat.allows & set(facts.changes):
        done = " or ".join(facts.changes)
        forbidden = " or ".join(_VERBS[change] for change in facts.changes)
        return f"it {done} points, and the threat lets none be {forbidden}"
    return (facts.refuses and facts.refuses(threat, attack.options)) or ""


class _MatrixPlanner:
    def __init__(self, plan: Plan, matrix: Matrix) -> None:
        self._plan, self._matrix, self._failures, device = plan, matrix, plan.failures, plan.device
        for each in (*matrix.attacks, *matrix.defenses):
            if isinstance(each.component.function, nn.Module):
                _ = each.fingerprint  # Before the move, and before any call.
                each.component.function.to(device)
        self._referee = Referee(matrix.dataset, matrix.seed, device)
        data = matrix.dataset
        self._samples = key_of(data.fingerprint, *matrix.ids)
        plan.manifest.sample_lists[self._samples] = SampleList(
            dataset=data.name,
            note=data.note,
            fingerprint=data.fingerprint,
            size=len(data),
            classes=list(data.classes),
            ids=list(matrix.ids),
        )
        # The same clouds whatever the limit, so that what the trials find is the same too.
        self._trial: Tensor = self._referee.clean([data.ids[r] for r in data.select(_TRIAL_CLOUDS)])

    def add_victim(self, configured: Configured) -> None:
        matrix = self._matrix
        grid = {
            (threat, attack, defense): record
            for threat in matrix.threats
            for defense in matrix.defenses
            for attack in matrix.attacks
            if self._add_record(record := self._record(configured, defense, attack, threat))
        }
        victim = self._build(configured, list(grid.values()))
        if victim is None:
            return
        judgings: dict[tuple[Threat, Configured], list[Judging]] = defaultdict(list)
        for defense in matrix.defenses:
            records = {place[:2]: record for place, record in grid.items() if place[2] is defense}
            tried = self._judgings(Pipeline(defense, victim), list(records.values()))
            for place, judging in zip(records, tried, strict=False):
                judgings[place].append(judging)
        for (threat, attack), cells in judgings.items():
            self._add_job(f"{attack.label} on {configured.label}", victim, attack, threat, cells)

    def _add_record(self, record: CellRecord) -> bool:
        """False for a cell that is in the plan already."""
        if (record.samples, record.identity) in self._plan.identities:
            return False
        self._plan.identities.add((record.samples, record.identity))
        self._plan.manifest.cells.append(record)
        return True

    def _build(self, configured: Configured, records: list[CellRecord]) -> Victim | None:
        # Bad input, such as a mistyped weights file, stops the run before it starts.
        try:
            victim = Victim.build(configured, self._trial)
        except RobenchError:
            raise
        except FileNotFoundError as error:
            raise RobenchError(f"{configured.label}: {error}") from None
        except (Exception, SystemExit) as error:
            self._failures.record(error, f"victim {configured.label}", records)
            return None
        self._check_classes(configured.label, victim)
        return victim

    def _record(
        self, victim: Configured, defense: Configured, attack: Configured, threat: Threat
    ) -> CellRecord:
        parts: dict[Part, Configured] = {"victim": victim, "defense": defense, "attack": attack}
        limits = {name: str(limit) for name, limit in threat.limits.items()}
        return CellRecord(
            samples=self._samples,
            victim=victim.label,
            defense=defense.label,
            attack=attack.label,
            threat=str(threat),
            mode="unaware",
            seed=self._matrix.seed,
            draws_if_random=self._matrix.draws,
            ranked=threat.ranked,
            options={
                **{str(kind): part.shown_options for kind, part in parts.items()},
                "threat": limits,
            },
            sources={kind: part.source for kind, part in parts.items()},
            versions={kind: part.fingerprint for kind, part in parts.items()},
            metrics=[
                MetricRecord(name=each.label, summary=each.about.summary, shown=each.about.shown)
                for each in self._matrix.metrics
            ],
        )

    def _check_classes(self, label: str, victim: Victim) -> None:
        data = self._matrix.dataset
        if (largest := data.labels_for(victim.classes).max()) >= victim.class_count:
            raise RobenchError(
                f"{label} gives {victim.class_count} logits, but {data.name} has label {largest}"
            )

    def _key(self, victim: Victim, *parts: object) -> str:
        common = core_fingerprint(), self._matrix.dataset.fingerprint, self._matrix.seed
        return key_of(*common, victim.fingerprint, victim.shuffle, *parts)

    def _judgings(self, pipeline: Pipeline, records: list[CellRecord]) -> list[Judging]:
        if not records:
            return []
        with self._failures.contained(f"defense {records[0].defense}", records):
            draws = self._matrix.draws if pipeline.is_random(self._trial) else 1
            clean_key = self._key(pipeline.victim, "clean", pipeline.defense.fingerprint, draws)
            for record in records:
                record.draws, record.shuffle = draws, pipeline.victim.shuffle
                record.weights = pipeline.victim.fingerprint
            return [Judging(record, pipeline, clean_key) for record in records]
        return []

    def _add_job(
        self, name: str, victim: Victim, attack: Configured, threat: Threat, cells: list[Judging]
    ) -> None:
        records = [cell.record for cell in cells]
        with self._failures.contained(f"attack {attack.label}", records):
            reason = why_not_applicable(attack, threat)
            for record in records:
                record.not_applicable = reason
            if reason:
                return
            matrix = self._matrix
            key = self._key(victim, "attack", attack.fingerprint, str(threat), records[0].mode)
            metrics = [(metric.label, metric.fingerprint) for metric in matrix.metrics]
            for cell in cells:
                cell.record.attack_key = key
                cell.record.key = key_of(key, cell.clean_key, metrics)
            self._plan.jobs.append(
                Job(
                    name,
                    key,
                    self._referee,
                    matrix.ids,
                    victim,
                    attack,
                    threat,
                    matrix.metrics,
                    cells,
                )
            )
