"""From a matrix to cells, each with the key of all that decides it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn

from robench.base.crashes import CrashError, running
from robench.base.errors import CheckpointError, RobenchError
from robench.base.frames import Frame
from robench.checkpoints import frame_of
from robench.components.component import Configured
from robench.components.weights import defense_weights_of
from robench.engine import applicability
from robench.engine.adaptive import Adaptive
from robench.engine.environment import framework
from robench.engine.failures import Failures
from robench.engine.limit_metrics import metrics_under
from robench.engine.opponent import Opponent
from robench.engine.pipeline import Pipeline, Victim
from robench.engine.plan import Job, Judging, Matrix, Plan
from robench.engine.provenance import FilesRead, Observation, Provenance
from robench.engine.referee import Referee
from robench.store.blocks import Store, key_of
from robench.store.manifest import CellRecord, MetricRecord, Mode, Part, SampleList
from robench.tensors.devices import host_of, place
from robench.tensors.networks import card_accuracy_of, weights_of
from robench.threats.builtin import BUILT_IN
from robench.threats.threat import Threat

_TRIAL_CLOUDS = 2
_SURROGATE_CLOUDS = 16


def make_plan(
    matrices: Sequence[Matrix], device: torch.device, failures: Failures, store: Store
) -> Plan:
    """Load the victims, try each pipeline, and work out the keys. The store is only read."""
    plan = Plan(device, failures)
    built: dict[tuple[str, str], Victim] = {}
    for matrix in matrices:
        planner = _MatrixPlanner(plan, matrix, built, store)
        surrogates: list[Configured | None] = [*matrix.surrogates] or [None]
        for victim, surrogate in product(matrix.victims, surrogates):
            planner.add(victim, surrogate)
    return plan


class _Trial(NamedTuple):
    """What trying a pipeline on a few clouds found."""

    is_random: bool
    is_undefended: bool
    adaptive: Adaptive
    provenance: Provenance


class _MatrixPlanner:
    def __init__(
        self, plan: Plan, matrix: Matrix, built: dict[tuple[str, str], Victim], store: Store
    ) -> None:
        self._plan, self._matrix, self._failures = plan, matrix, plan.failures
        self._metrics = {each: metrics_under(each, matrix.metrics) for each in matrix.threats}
        device = host_of(plan.device)
        self._built, self._store = built, store
        self._provenances: dict[Victim | Configured, Provenance] = {}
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
            frame=str(data.source_frame),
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
        self._describe(victim, attacked if surrogate else None, list(grid.values()))
        judgings: dict[tuple[Opponent, Threat, Configured], list[Judging]] = defaultdict(list)
        for defense in matrix.defenses:
            records = {at[:2]: record for at, record in grid.items() if at[2] is defense}
            if not records:
                continue
            # As with a victim, a wrong file of weights stops the run before it starts.
            with (
                self._failures.contained(
                    f"defense {defense.label}", list(records.values()), fatal=(CheckpointError,)
                ),
                self._failures.running(f"defense {defense.label} before {configured.label}"),
            ):
                pipeline = Pipeline(defense, victim)
                found = self._try(pipeline)
                draws = matrix.draws if found.is_random else 1
                opponent = bare
                if matrix.adaptive:
                    opponent = Opponent(victim, found.is_random, found.adaptive, draws)
                clean_key = self._key(victim, "clean", found.provenance.version, draws)
                defense_weights = defense_weights_of(defense)
                observed = [*found.provenance.observed, *self._observed(victim, *matrix.metrics)]
                for (threat, attack), record in records.items():
                    record.draws, record.undefended = draws, found.is_undefended
                    record.versions["defense"] = found.provenance.version
                    record.defense_weights = defense_weights
                    record.gradient = "exact" if found.adaptive.exact else "bpda"
                    judgings[opponent, threat, attack].append(
                        Judging(record, pipeline, clean_key, observed)
                    )
        for (opponent, threat, attack), cells in judgings.items():
            self._add_job(made_on, opponent, attack, threat, cells)

    def _describe(
        self, victim: Victim, surrogate: Victim | None, records: list[CellRecord]
    ) -> None:
        """A model file may load its own weights, so only the built network tells which it is."""
        tensors = weights_of(victim.network)
        for record in records:
            record.versions["victim"] = self._provenance(victim).version
            record.weights, record.tensors = victim.fingerprint, tensors
            record.shuffle, record.mixes_samples = victim.shuffle, victim.mixes_samples
            record.probabilities = victim.gives_probabilities
            record.card_accuracy = card_accuracy_of(victim.network)
            record.frame = str(frame_of(victim.network) or Frame())
            if surrogate:
                record.versions["surrogate"] = self._provenance(surrogate).version
                record.surrogate_fails = self._fails(surrogate)

    def _provenance(self, owner: Victim | Configured) -> Provenance:
        if owner not in self._provenances:
            parts = [owner] if isinstance(owner, Victim) else owner.parts
            files = [FilesRead(part.fingerprint, self._store) for part in parts]
            found = Provenance(owner.fingerprint, files)
            if isinstance(owner, Victim) and owner.trial_logits is not None:
                data = self._matrix.dataset.fingerprint
                found = found.with_outputs(data, owner.trial_logits, self._store)
            self._provenances[owner] = found
        return self._provenances[owner]

    def _observed(self, *owners: Victim | Configured) -> list[Observation]:
        return [each for owner in owners for each in self._provenance(owner).observed]

    def _fails(self, surrogate: Victim) -> bool:
        """No cell judges a surrogate, so a wrong order of its classes would go unseen."""
        if surrogate not in self._failing:
            data = self._matrix.dataset
            ids = [data.ids[row] for row in data.select(_SURROGATE_CLOUDS)]
            with running("the trial of a surrogate"):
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
        culprit = f"victim {configured.label}"
        # Bad input, such as a mistyped weights file, stops the run before it starts.
        try:
            key = configured.fingerprint, self._matrix.dataset.fingerprint
            with self._failures.running(culprit):
                victim = self._built.get(key) or Victim.build(configured, self._trial)
                place(victim.network, self._plan.device)
        except CrashError as error:
            self._failures.record(error, culprit, records)
            return None
        except RobenchError:
            raise
        except FileNotFoundError as error:
            raise RobenchError(f"{configured.label}: {error}") from None
        except (Exception, SystemExit) as error:
            self._failures.record(error, culprit, records)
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
                for each in self._metrics[threat]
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
        common = framework(), self._matrix.dataset.fingerprint, self._matrix.seed
        return key_of(*common, self._provenance(victim).version, victim.shuffle, *parts)

    def _try(self, pipeline: Pipeline) -> _Trial:
        if (key := (pipeline.victim, pipeline.defense)) not in self._tried:
            is_random, bare = pipeline.is_random(self._trial), pipeline.is_undefended(self._trial)
            adaptive = Adaptive(pipeline, True) if bare else Adaptive.find(pipeline, self._trial)
            provenance = self._provenance(pipeline.defense)
            is_known = all(part.component.is_built_in for part in pipeline.defense.parts)
            if not is_known and (logits := pipeline.trial_logits(self._trial)) is not None:
                victim, data = pipeline.victim, self._matrix.dataset
                context = key_of(self._provenance(victim).version, victim.shuffle, data.fingerprint)
                provenance = provenance.with_outputs(context, logits, self._store)
            self._tried[key] = _Trial(is_random, bare, adaptive, provenance)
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
            version = self._provenance(attack).version
            metrics = self._metrics[threat]
            versions = {each.label: self._provenance(each).version for each in metrics}
            # The metric of a plugin's limit holds that limit, so its version covers the code.
            limits = [versions[name] for name in threat.limits if name not in BUILT_IN]
            deciding = version, str(threat), limits, known, matrix.trace
            key = self._key(opponent.victim, "attack", *deciding)
            observed = self._observed(opponent.victim, attack)
            if opponent.adaptive:
                observed += cells[0].observations
            for cell in cells:
                cell.record.observations = sorted({e.key for e in (*observed, *cell.observations)})
                cell.record.versions["attack"] = version
                cell.record.attack_key = key
                cell.record.key = key_of(key, cell.clean_key, [*versions.items()])
            work = opponent, attack, threat, metrics, cells, matrix.trace
            origin = observed, self._plan.invocation
            self._plan.jobs.append(Job(name, key, self._referee, matrix.ids, *work, *origin))
