"""Turning matrices into jobs and cells. Each gets a key: a hash of all that decides its results."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import nn

from robench.base.crashes import CrashError, running
from robench.base.errors import CheckpointError, RobenchError
from robench.components.component import Configured
from robench.components.weights import defense_weights_of
from robench.engine import applicability
from robench.engine.adaptive import Adaptive
from robench.engine.attacked_model import AttackedModel
from robench.engine.cell_records import describe_victim, new_record, sample_list_of
from robench.engine.environment import framework
from robench.engine.failures import Failures
from robench.engine.limit_metrics import metrics_under
from robench.engine.pipeline import Pipeline, Victim
from robench.engine.plan import Job, Matrix, Plan, PlannedCell
from robench.engine.provenance import Provenance, Provenances
from robench.engine.referee import Referee
from robench.store.blocks import Store, key_of
from robench.store.manifest import CellRecord, Part
from robench.tensors.devices import host_of, place
from robench.threats.builtin import BUILT_IN
from robench.threats.threat import Threat

_TRIAL_CLOUDS = 2
_SURROGATE_CLOUDS = 16

# Built victims, by the fingerprints of the component and of the dataset that it was tried on.
_Victims = dict[tuple[str, str], Victim]


def make_plan(
    matrices: Sequence[Matrix], device: torch.device, failures: Failures, store: Store
) -> Plan:
    """Load the victims, try each pipeline, and compute the keys. The store is only read."""
    plan = Plan(device, failures)
    victims: _Victims = {}
    for matrix in matrices:
        planner = _MatrixPlanner(plan, matrix, victims, store)
        surrogates: list[Configured | None] = [*matrix.surrogates] or [None]
        for victim, surrogate in product(matrix.victims, surrogates):
            planner.add(victim, surrogate)
    return plan


class _PipelineTrial(NamedTuple):
    """What running a pipeline on the trial clouds has shown."""

    is_random: bool
    is_undefended: bool
    adaptive: Adaptive
    provenance: Provenance


class _MatrixPlanner:
    def __init__(self, plan: Plan, matrix: Matrix, victims: _Victims, store: Store) -> None:
        self._plan, self._matrix, self._failures = plan, matrix, plan.failures
        self._victims = victims
        self._metrics = {each: metrics_under(each, matrix.metrics) for each in matrix.threats}
        self._trials: dict[tuple[Victim, Configured], _PipelineTrial] = {}
        self._surrogate_accuracies: dict[Victim, float] = {}
        device, data = host_of(plan.device), matrix.dataset
        for each in (*matrix.attacks, *matrix.defenses):
            if isinstance(each.component.function, nn.Module):
                _ = each.fingerprint  # It must not depend on the device.
                each.component.function.to(device)
        self._referee = Referee(data, matrix.seed, device)
        self._provenances = Provenances(store, data.fingerprint)
        plan.manifest.sample_lists[matrix.samples_key] = sample_list_of(matrix)
        # The same clouds whatever the limit, so that what the trials find is the same too.
        self._trial_clouds = self._referee.clean(self._first_ids(_TRIAL_CLOUDS))

    def add(self, configured: Configured, surrogate: Configured | None) -> None:
        """Plan one victim's cells. The attacks are made on the surrogate, if there is one."""
        by_defense = self._add_records(configured, surrogate)
        records = [record for own in by_defense.values() for record in own.values()]
        victim = self._build(configured, records)
        attacked = self._build(surrogate, records) if victim and surrogate else victim
        if victim is None or attacked is None:
            return
        describe_victim(records, victim, self._provenances.of(victim).version)
        for record in records if surrogate else ():
            record.versions["surrogate"] = self._provenances.of(attacked).version
            record.surrogate_fails = self._surrogate_accuracy(attacked) < 0.5

        undefended = AttackedModel(attacked, attacked.is_random)
        jobs: dict[tuple[AttackedModel, Threat, Configured], list[PlannedCell]] = defaultdict(list)
        for defense, own in by_defense.items():
            culprit = f"defense {defense.label}"
            # As with a victim, a wrong file of weights stops the run before it starts.
            with (
                self._failures.contained(culprit, list(own.values()), fatal=(CheckpointError,)),
                self._failures.running(f"{culprit} before {configured.label}"),
            ):
                pipeline = Pipeline(defense, victim)
                trial, model = self._try(pipeline), undefended
                draws = self._matrix.draws if trial.is_random else 1
                if self._matrix.adaptive:
                    model = AttackedModel(victim, trial.is_random, trial.adaptive, draws)
                for (threat, attack), record in own.items():
                    jobs[model, threat, attack].append(self._cell(record, pipeline, draws))
        for (model, threat, attack), cells in jobs.items():
            self._add_job(surrogate or configured, model, attack, threat, cells)

    def _add_records(
        self, victim: Configured, surrogate: Configured | None
    ) -> dict[Configured, dict[tuple[Threat, Configured], CellRecord]]:
        """The records of the cells that the plan lacks so far: by defense, threat and attack."""
        matrix, plan = self._matrix, self._plan
        added: dict[Configured, dict[tuple[Threat, Configured], CellRecord]] = defaultdict(dict)
        for threat, defense, attack in product(matrix.threats, matrix.defenses, matrix.attacks):
            parts: dict[Part, Configured] = {"victim": victim, "defense": defense, "attack": attack}
            if surrogate:
                parts["surrogate"] = surrogate
            record = new_record(matrix, parts, threat, self._metrics[threat])
            if (record.samples, record.identity) not in plan.identities:
                plan.identities.add((record.samples, record.identity))
                plan.manifest.cells.append(record)
                added[defense][threat, attack] = record
        return added

    def _build(self, configured: Configured, records: list[CellRecord]) -> Victim | None:
        """None if its code fails. Bad input, such as a mistyped weights file, stops the run."""
        culprit = f"victim {configured.label}"
        try:
            key = configured.fingerprint, self._matrix.dataset.fingerprint
            with self._failures.running(culprit):
                victim = self._victims.get(key) or Victim.build(configured, self._trial_clouds)
                place(victim.network, self._plan.device)
        except FileNotFoundError as error:
            raise RobenchError(f"{configured.label}: {error}") from None
        except (Exception, SystemExit) as error:
            if isinstance(error, RobenchError) and not isinstance(error, CrashError):
                raise
            self._failures.record(error, culprit, records)
            return None
        self._check_classes(configured.label, victim)
        return self._victims.setdefault(key, victim)

    def _check_classes(self, label: str, victim: Victim) -> None:
        data = self._matrix.dataset
        if (largest := data.labels_for(victim.classes).max()) >= victim.class_count:
            raise RobenchError(
                f"{label} gives {victim.class_count} logits, but {data.name} has label {largest}"
            )
        if data.classes and not victim.classes and len(data.classes) != victim.class_count:
            raise RobenchError(
                f"{label} names no classes, and has {victim.class_count} logits for the "
                f"{len(data.classes)} classes of {data.name}, so which is which is unknown; list "
                "all in their order, as the network's `classes` or in a classes.txt beside the data"
            )

    def _surrogate_accuracy(self, surrogate: Victim) -> float:
        """No cell judges a surrogate, so a wrong order of its classes would go unnoticed."""
        if surrogate not in self._surrogate_accuracies:
            with running("the trial of a surrogate"):
                accuracy = self._referee.accuracy(surrogate, self._first_ids(_SURROGATE_CLOUDS))
            self._surrogate_accuracies[surrogate] = accuracy
        return self._surrogate_accuracies[surrogate]

    def _first_ids(self, count: int) -> list[str]:
        data = self._matrix.dataset
        return [data.ids[row] for row in data.select(count)]

    def _try(self, pipeline: Pipeline) -> _PipelineTrial:
        if (key := (pipeline.victim, pipeline.defense)) not in self._trials:
            clouds = self._trial_clouds
            is_random, undefended = pipeline.is_random(clouds), pipeline.is_undefended(clouds)
            adaptive = Adaptive(pipeline, True) if undefended else Adaptive.find(pipeline, clouds)
            provenance = self._provenances.of_defense(pipeline, clouds)
            self._trials[key] = _PipelineTrial(is_random, undefended, adaptive, provenance)
        return self._trials[key]

    def _cell(self, record: CellRecord, pipeline: Pipeline, draws: int) -> PlannedCell:
        trial = self._try(pipeline)
        record.draws, record.undefended = draws, trial.is_undefended
        record.versions["defense"] = trial.provenance.version
        record.defense_weights = defense_weights_of(pipeline.defense)
        record.gradient = "exact" if trial.adaptive.exact else "bpda"
        clean_key = self._key(pipeline.victim, "clean", trial.provenance.version, draws)
        others = self._provenances.observed(pipeline.victim, *self._matrix.metrics)
        return PlannedCell(record, pipeline, clean_key, [*trial.provenance.observed, *others])

    def _add_job(
        self,
        attacked: Configured,
        model: AttackedModel,
        attack: Configured,
        threat: Threat,
        cells: list[PlannedCell],
    ) -> None:
        matrix, records = self._matrix, [cell.record for cell in cells]
        with self._failures.contained(f"attack {attack.label}", records):
            reason = (
                applicability.under_threat(attack, threat)
                or applicability.on_victim(attack, attacked)
                or applicability.in_transfer(threat, model.victim, cells[0].pipeline.victim)
            )
            for record in records:
                record.not_applicable = reason
            if reason:
                return
            # Clouds made on an undefended network serve its unaware and its transfer cells alike.
            name, pipeline_key = f"{attack.label} on {attacked.label}", ""
            observed = self._provenances.observed(model.victim, attack)
            if model.adaptive:
                name, pipeline_key = f"{name} behind {records[0].defense}", cells[0].clean_key
                observed += cells[0].observations
            version, metrics = self._provenances.of(attack).version, self._metrics[threat]
            versions = {each.label: self._provenances.of(each).version for each in metrics}
            # The metric of a plugin's limit holds that limit, so its version covers the code.
            limits = [versions[name] for name in threat.limits if name not in BUILT_IN]
            key = self._key(
                model.victim, "attack", version, str(threat), limits, pipeline_key, matrix.trace
            )
            for cell in cells:
                cell.record.observations = sorted({e.key for e in (*observed, *cell.observations)})
                cell.record.versions["attack"] = version
                cell.record.attack_key = key
                cell.record.key = key_of(key, cell.clean_key, [*versions.items()])
            job = Job(
                name=name,
                key=key,
                referee=self._referee,
                ids=matrix.ids,
                attacked_model=model,
                attack=attack,
                threat=threat,
                metrics=metrics,
                cells=cells,
                trace=matrix.trace,
                observations=observed,
                invocation=self._plan.invocation,
            )
            self._plan.jobs.append(job)

    def _key(self, victim: Victim, *parts: object) -> str:
        common = framework(), self._matrix.dataset.fingerprint, self._matrix.seed
        return key_of(*common, self._provenances.of(victim).version, victim.shuffle, *parts)
