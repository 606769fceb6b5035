"""From a matrix to cells, each with the key of all that decides it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn

from robench.components.component import Configured
from robench.components.fingerprint import core_fingerprint
from robench.components.networks import card_accuracy_of
from robench.engine import applicability
from robench.engine.adaptive import Adaptive
from robench.engine.devices import host_of, place
from robench.engine.failures import Failures
from robench.engine.opponent import Opponent
from robench.engine.pipeline import Pipeline, Victim
from robench.engine.plan import Job, Judging, Matrix, Plan
from robench.engine.referee import Referee
from robench.errors import CheckpointError, RobenchError
from robench.store.blocks import key_of
from robench.store.manifest import CellRecord, MetricRecord, Mode, Part, SampleList
from robench.threats.threat import Threat

_TRIAL_CLOUDS = 2
_SURROGATE_CLOUDS = 16


def make_plan(matrices: Sequence[Matrix], device: torch.device, failures: Failures) -> Plan:
    """Load the victims, try each pipeline, and work out the keys."""
    plan = Plan(device, failures)
    built: dict[tuple[str, str], Victim] = {}
    for matrix in matrices:
        planner = _MatrixPlanner(plan, matrix, built)
        surrogates: list[Configured | None] = [*matrix.surrogates] or [None]
        for victim, surrogate in product(matrix.victims, surrogates):
            planner.add(victim, surrogate)
    return plan


class _Trial(NamedTuple):
    """What trying a pipeline on a few clouds found."""

    is_random: bool
    is_undefended: bool
    adaptive: Adaptive


class _MatrixPlanner:
    def __init__(self, plan: Plan, matrix: Matrix, built: dict[tuple[str, str], Victim]) -> None:
        self._plan, self._matrix, self._failures = plan, matrix, plan.failures
        device = host_of(plan.device)
        self._built = built
        self._tried: dict[tuple[Victim, Configured], _Trial] = {}
        self._failing: dict[Victim, bool] = {}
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

    def add(self, configured: Configured, surrogate: Configured | None) -> None:
        """One victim's cells, attacked through a surrogate or else directly."""
        matrix, made_on = self._matrix, surrogate or configured
        grid = {
            (threat, attack, defense): record
            for threat, defense, attack in product(matrix.threats, matrix.defenses, matrix.attacks)
            if self._add_record(
                record := self._record(configured, surrogate, defense, attack, threat)
            )
        }
        victim = self._build(configured, list(grid.values()))
        attacked = self._build(surrogate, list(grid.values())) if victim and surrogate else victim
        if victim is None or attacked is None:
            return
        bare = Opponent(attacked, attacked.is_random)
        if surrogate and self._fails(attacked):
            for record in grid.values():
                record.surrogate_fails = True
        judgings: dict[tuple[Opponent, Threat, Configured], list[Judging]] = defaultdict(list)
        for defense in matrix.defenses:
            records = {at[:2]: record for at, record in grid.items() if at[2] is defense}
            if not records:
                continue
            # As with a victim, a wrong file of weights stops the run before it starts.
            with self._failures.contained(
                f"defense {defense.label}", list(records.values()), fatal=(CheckpointError,)
            ):
                pipeline = Pipeline(defense, victim)
                found = self._try(pipeline)
                draws = matrix.draws if found.is_random else 1
                opponent = bare
                if matrix.adaptive:
                    opponent = Opponent(victim, found.is_random, found.adaptive, draws)
                clean_key = self._key(victim, "clean", defense.fingerprint, draws)
                for (threat, attack), record in records.items():
                    record.draws, record.shuffle = draws, victim.shuffle
                    record.weights, record.undefended = victim.fingerprint, found.is_undefended
                    record.gradient = "exact" if found.adaptive.exact else "bpda"
                    record.probabilities = victim.gives_probabilities
                    record.card_accuracy = card_accuracy_of(victim.network)
                    judgings[opponent, threat, attack].append(Judging(record, pipeline, clean_key))
        for (opponent, threat, attack), cells in judgings.items():
            self._add_job(made_on, opponent, attack, threat, cells)

    def _fails(self, surrogate: Victim) -> bool:
        """No cell judges a surrogate, so a wrong order of its classes would go unseen."""
        if surrogate not in self._failing:
            data = self._matrix.dataset
            ids = [data.ids[row] for row in data.select(_SURROGATE_CLOUDS)]
            self._failing[surrogate] = self._referee.accuracy(surrogate, ids) < 0.5
        return self._failing[surrogate]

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
            key = configured.fingerprint, self._matrix.dataset.fingerprint
            victim = self._built.get(key) or Victim.build(configured, self._trial)
            place(victim.network, self._plan.device)
        except RobenchError:
            raise
        except FileNotFoundError as error:
            raise RobenchError(f"{configured.label}: {error}") from None
        except (Exception, SystemExit) as error:
            self._failures.record(error, f"victim {configured.label}", records)
            return None
        self._check_classes(configured.label, victim)
        return self._built.setdefault(key, victim)

    def _record(
        self,
        victim: Configured,
        surrogate: Configured | None,
        defense: Configured,
        attack: Configured,
        threat: Threat,
    ) -> CellRecord:
        parts: dict[Part, Configured] = {"victim": victim, "defense": defense, "attack": attack}
        mode: Mode = "adaptive" if self._matrix.adaptive else "unaware"
        if surrogate:
            parts["surrogate"], mode = surrogate, "transfer"
        limits = threat.model_dump(exclude_defaults=True)
        return CellRecord(
            samples=self._samples,
            victim=victim.label,
            surrogate=surrogate.label if surrogate else "",
            defense=defense.label,
            attack=attack.label,
            threat=str(threat),
            mode=mode,
            seed=self._matrix.seed,
            draws_if_random=self._matrix.draws,
            ranked=threat.ranked,
            access=attack.about.access,
            options={
                **{str(kind): part.shown_options for kind, part in parts.items()},
                "threat": {name: str(limit).lower() for name, limit in limits.items()},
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
        if data.classes and not victim.classes and len(data.classes) != victim.class_count:
            raise RobenchError(
                f"{label} names no classes, and has {victim.class_count} logits for the "
                f"{len(data.classes)} classes of {data.name}, so which is which is unknown; list "
                "all in their order, as the network's `classes` or in a classes.txt beside the data"
            )

    def _key(self, victim: Victim, *parts: object) -> str:
        common = core_fingerprint(), self._matrix.dataset.fingerprint, self._matrix.seed
        return key_of(*common, victim.fingerprint, victim.shuffle, *parts)

    def _try(self, pipeline: Pipeline) -> _Trial:
        if (key := (pipeline.victim, pipeline.defense)) not in self._tried:
            is_random, bare = pipeline.is_random(self._trial), pipeline.is_undefended(self._trial)
            adaptive = Adaptive(pipeline, True) if bare else Adaptive.find(pipeline, self._trial)
            self._tried[key] = _Trial(is_random, bare, adaptive)
        return self._tried[key]

    def _add_job(
        self,
        made_on: Configured,
        opponent: Opponent,
        attack: Configured,
        threat: Threat,
        cells: list[Judging],
    ) -> None:
        matrix, records = self._matrix, [cell.record for cell in cells]
        with self._failures.contained(f"attack {attack.label}", records):
            reason = (
                applicability.under_threat(attack, threat)
                or applicability.on_victim(attack, made_on)
                or applicability.in_transfer(threat, opponent.victim, cells[0].pipeline.victim)
            )
            for record in records:
                record.not_applicable = reason
            if reason:
                return
            # Clouds made on a bare network serve its unaware cells and its transfer cells alike.
            name, known = f"{attack.label} on {made_on.label}", ""
            if opponent.adaptive:
                name, known = f"{name} behind {records[0].defense}", cells[0].clean_key
            deciding = attack.fingerprint, str(threat), known, matrix.trace
            key = self._key(opponent.victim, "attack", *deciding)
            metrics = [(metric.label, metric.fingerprint) for metric in matrix.metrics]
            for cell in cells:
                cell.record.attack_key = key
                cell.record.key = key_of(key, cell.clean_key, metrics)
            work = opponent, attack, threat, matrix.metrics, cells, matrix.trace
            self._plan.jobs.append(Job(name, key, self._referee, matrix.ids, *work))
