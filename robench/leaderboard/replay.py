"""Checking an entry against its stored clouds. The attacker's code is not run."""

import random
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robench import api, registry
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.plugins import Plugins
from robench.base.statistics import paired_p_value
from robench.base.verdicts import Bits
from robench.components.component import Configured
from robench.components.weights import defense_weights_of
from robench.engine.pipeline import Pipeline, Victim
from robench.engine.referee import Referee
from robench.leaderboard import evidence
from robench.leaderboard.entry import Entry
from robench.leaderboard.privacy import public_id, without_folders
from robench.leaderboard.resolver import Resolver, UnavailableError
from robench.tensors.clouds import Clouds
from robench.tensors.devices import find_device
from robench.tensors.networks import weights_of
from robench.threats.admission import admit, in_float64
from robench.threats.builtin import L2
from robench.threats.threat import Threat

# Two logits tie if they differ by less than this share of the range of all.
NEAR_TIE = 1e-3
# Low, since a board is checked hundreds of entries at a time.
FRESH_SEED_LEVEL = 1e-3
_TOLERATED_SHARE_FOOLED = 0.25


class MismatchError(Exception):
    """The entry claims something that is not true."""

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind


@dataclass(frozen=True)
class _Answers:
    """For each cloud, draw and class, whether that class is at the top or nearly."""

    plausible: Bits

    def surely(self, classes: NDArray[np.int64]) -> Bits:
        return self._majority(self.plausible & (self.plausible.sum(2, keepdims=True) == 1), classes)

    def perhaps(self, classes: NDArray[np.int64]) -> Bits:
        return self._majority(self.plausible, classes)

    def contradict(self, claimed: Bits, classes: NDArray[np.int64]) -> Bits:
        """Where no rounding could have given the verdict that the entry has."""
        return np.where(claimed, ~self.perhaps(classes), self.surely(classes))

    @staticmethod
    def _majority(votes: Bits, classes: NDArray[np.int64]) -> Bits:
        return votes[np.arange(len(votes)), :, classes].mean(1) > 0.5


def _answers(
    referee: Referee, pipeline: Pipeline, clouds: Clouds, ids: Sequence[str], draws: int
) -> _Answers:
    recorded = []

    def recording(*arguments: Any) -> Tensor:
        logits = pipeline(*arguments)
        recorded.append(logits[0].detach().cpu().double().numpy())
        return logits

    referee.votes(cast(Pipeline, recording), clouds, ids, draws)
    logits = np.stack(recorded).reshape(len(ids), draws, -1)
    finite = np.where(np.isfinite(logits), logits, 0)
    # NaN, which is no answer, leaves no class plausible.
    floor = logits.max(2, keepdims=True) - NEAR_TIE * np.ptp(finite, axis=2, keepdims=True)
    return _Answers(logits >= floor)


class Replayer:
    """Keeps the victims and the clean answers, which many entries share."""

    def __init__(self, resolver: Resolver, device: str) -> None:
        self._resolver, self._device = resolver, find_device(device)
        self._fresh_seed = secrets.randbits(62)
        self._victims: dict[tuple[str, str], Victim] = {}
        self._clean: dict[tuple[object, ...], _Answers] = {}

    def replay(self, entry: Entry, folder: Path) -> float | None:
        """Raise unless the evidence confirms the entry. For a random pipeline, return the
        robust accuracy on a fresh seed."""
        try:
            arrays = evidence.read(entry, folder)
        except RobenchError as error:
            raise MismatchError("evidence", str(error)) from None
        data, ids = self._samples(entry)
        referee, threat = Referee(data, entry.seed, self._device), self._threat(entry)
        clouds = Clouds(*(torch.from_numpy(array).to(self._device) for array in arrays))
        clouds = _admitted(entry, threat, referee.clean(ids), clouds)
        pipeline, _, _ = self._pipeline(entry, referee)
        labels = referee.labels(pipeline.victim, ids)
        clean, attacked = self._judge(entry, referee, pipeline, clouds, ids)
        _agree(entry, "clean", clean.contradict(entry.outcomes.clean_correct, labels))
        _agree(entry, "attacked", attacked.contradict(entry.outcomes.attacked_correct, labels))
        if threat.targeted:
            wrong = attacked.contradict(
                entry.outcomes.success, referee.targets(pipeline.victim, ids)
            )
            _agree(entry, "targeted", wrong & entry.outcomes.clean_correct)
        _check_certificates(entry, referee.certificates(pipeline, threat, ids), labels)
        if entry.draws_if_random == entry.draws and self._is_random(pipeline, referee):
            fresh = Referee(data, self._fresh_seed, self._device)
            return _on_a_fresh_seed(
                entry, *self._judge(entry, fresh, pipeline, clouds, ids), labels
            )
        return None

    def attack_again(self, entry: Entry, count: int) -> int:
        """Run the registered attack of the entry's label on samples that are said to withstand it,
        and return on how many."""
        data, ids = self._samples(entry)
        _, victim, defense = self._pipeline(entry, Referee(data, entry.seed, self._device))
        ((_, attack),) = self._resolver.components("attack", entry.attack, custom=False)
        robust_ids = [
            name for name, robust in zip(ids, entry.outcomes.robust, strict=True) if robust
        ]
        if not (chosen := random.SystemRandom().sample(robust_ids, min(count, len(robust_ids)))):
            return 0
        results = api.run(
            dataset=data,
            victims=[victim],
            defenses=[defense],
            attacks=[attack],
            threats=[entry.threat],
            adaptive=True,
            ids=chosen,
            seed=entry.seed,
            draws=entry.draws_if_random,
            device=str(self._device),
            plugins=self._resolver.plugins,
            progress=False,
        )
        if (samples := results.samples()).empty:
            raise UnavailableError(f"{entry.attack} did not run: {results.table().reason[0]}")
        fooled = int((~samples.robust).sum())
        if fooled > max(1, _TOLERATED_SHARE_FOOLED * len(chosen)):
            raise MismatchError(
                "attack",
                f"{entry.attack}, run again, fools {fooled} of {len(chosen)} samples that are said "
                "to withstand it; the clouds are from a weaker attack",
            )
        return len(chosen)

    def _threat(self, entry: Entry) -> Threat:
        try:
            return Threat.parse(entry.threat, Plugins(self._resolver.plugins))
        except RobenchError as error:
            raise UnavailableError(
                f"{error}; give the plugin that defines it with --plugin"
            ) from None

    def _samples(self, entry: Entry) -> tuple[Dataset, list[str]]:
        """The data, and the entry's samples under their own ids."""
        data, spec = self._resolver.dataset(entry.fingerprint, entry.dataset_spec)
        # Data from a path is named after that, which differs between machines.
        named = spec and (entry.dataset_spec or entry.dataset in registry.names("datasets"))
        true = [without_folders(text) for text in (data.name, data.note, *data.classes)]
        if named and true != [entry.dataset, entry.dataset_note, *entry.classes]:
            text = f"the fingerprint is that of {data.name} ({data.note or 'no note'})"
            raise MismatchError("data", f"{text}; the entry has another name, note or classes")
        if len(data) != entry.dataset_size:
            text = f"the dataset has {len(data):,} samples, not {entry.dataset_size:,}"
            raise MismatchError("samples", f"{text}; a subset is passed off as more")
        known = {public_id(name): name for name in data.ids}
        if lost := [name for name in entry.ids if name not in known]:
            raise MismatchError("samples", f"the dataset has no sample {lost[0]}")
        rows = data.select(ids=(ids := [known[name] for name in entry.ids]))
        if entry.selection == "limit" and not np.array_equal(rows, data.select(entry.samples)):
            raise MismatchError("samples", f"they are not those of --limit {entry.samples}")
        if (other := data.labels[rows] != entry.verdicts.labels).any():
            raise MismatchError("samples", f"{entry.ids[other.argmax()]} has another label")
        return data, ids

    def _trial(self, referee: Referee) -> Tensor:
        return referee.clean([referee.dataset.ids[row] for row in referee.dataset.select(2)])

    def _is_random(self, pipeline: Pipeline, referee: Referee) -> bool:
        return pipeline.is_random(self._trial(referee))

    def _pipeline(self, entry: Entry, referee: Referee) -> tuple[Pipeline, Any, Any]:
        """With what `robench.run` would take for its victim and its defense."""
        victims, defenses = (
            self._resolver.components(kind, getattr(entry, kind), custom=kind in entry.custom)
            for kind in ("victim", "defense")
        )
        built = [(self._built(each, referee), given) for each, given in victims]
        hashes = [
            v.fingerprint if entry.weights_with_code else weights_of(v.network) for v, _ in built
        ]
        if entry.weights not in hashes:
            what = "other weights or code" if entry.weights_with_code else "other weights"
            raise MismatchError(
                "weights",
                f"the entry was made with {what} ({entry.weights[:12]}) than {entry.victim} has "
                f"here ({hashes[0][:12]})",
            )
        victim, victim_given = built[hashes.index(entry.weights)]
        unknown = entry.defense_weights is None and "defense" in entry.custom
        fitting = [
            pair
            for pair in defenses
            if unknown or defense_weights_of(pair[0]) == entry.defense_weights
        ]
        if not fitting:
            text = f"the entry was made with other weights than {entry.defense} has here"
            raise MismatchError("weights", text)
        pipeline = Pipeline(fitting[0][0], victim)
        draws = entry.draws_if_random if self._is_random(pipeline, referee) else 1
        if (entry.draws, entry.shuffle) != (draws, victim.shuffle):
            text = f"the pipeline is judged on {draws} draws, with shuffle={victim.shuffle}"
            raise MismatchError("draws", f"{text}; the entry says otherwise")
        return pipeline, victim_given, fitting[0][1]

    def _built(self, configured: Configured, referee: Referee) -> Victim:
        if (key := (configured.fingerprint, referee.dataset.fingerprint)) not in self._victims:
            self._victims[key] = Victim.build(configured, self._trial(referee))
        return self._victims[key]

    def _judge(
        self, entry: Entry, referee: Referee, pipeline: Pipeline, clouds: Clouds, ids: list[str]
    ) -> tuple[_Answers, _Answers]:
        """The answers on the clean clouds, and on the attacked ones."""
        key = pipeline.victim, pipeline.defense.fingerprint, referee.seed, entry.draws, *ids
        if key not in self._clean:
            clean = Clouds.of(referee.clean(ids))
            self._clean[key] = _answers(referee, pipeline, clean, ids, entry.draws)
        return self._clean[key], _answers(referee, pipeline, clouds, ids, entry.draws)


def _admitted(entry: Entry, threat: Threat, clean: Tensor, clouds: Clouds) -> Clouds:
    admitted, violations = admit(threat, clean, clouds)
    for name, text in zip(entry.ids, violations, strict=True):
        if text:
            raise MismatchError("cloud", f"{name} breaks the threat ({text})")
    limits = {limit.name: limit for limit in (L2("l2", 0), *threat.constraints)}
    for row, (name, cloud) in enumerate(zip(entry.ids, admitted.unbind(), strict=True)):
        if entry.verdicts.violation[row] and not torch.equal(cloud, clean[row]):
            raise MismatchError("cloud", f"{name} is a violation, but not the clean cloud")
        for measure, sizes in entry.verdicts.distances.items():
            size = float(limits[measure].distance(*in_float64(clean[[row]], admitted[[row]])))
            if not np.isclose(size, sizes[row], rtol=1e-4, atol=1e-7):
                text = f"{name} has {measure}={size:.6g}, but the entry says {sizes[row]:.6g}"
                raise MismatchError("cloud", f"{text}; the cloud or its distance was edited")
    return admitted


def _agree(entry: Entry, which: str, differs: Bits) -> None:
    if differs.any():
        raise MismatchError(
            "verdict",
            f"the referee gives {differs.sum()} of {entry.samples} {which} clouds another verdict "
            f"than the entry, such as {entry.ids[differs.argmax()]}",
        )


def _check_certificates(entry: Entry, proofs: dict[str, Any], labels: NDArray[np.int64]) -> None:
    proven = proofs["certified"] == labels if proofs else np.zeros(len(labels), bool)
    if entry.outcomes.certified is not None:
        _agree(entry, "certified", proven != entry.outcomes.certified)


def _on_a_fresh_seed(
    entry: Entry, clean: _Answers, attacked: _Answers, labels: NDArray[np.int64]
) -> float:
    """The submitter knew the entry's draws, and may have fitted the result to them."""
    correct = clean.perhaps(labels)
    robust = correct & attacked.perhaps(labels)
    for name, claimed, found in (
        ("clean", entry.outcomes.clean_correct, correct),
        ("robust", entry.outcomes.robust, robust),
    ):
        if paired_p_value(claimed, found) < FRESH_SEED_LEVEL:
            raise MismatchError(
                "seed",
                f"{name} accuracy is {claimed.mean():.1%} on the entry's seed, but "
                f"{found.mean():.1%} on a fresh one; the result is fitted to draws that the "
                "submitter knew",
            )
    return float(robust.mean())
