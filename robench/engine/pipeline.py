"""A victim as the referee calls it, alone or behind a defense."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from robench.base.errors import RobenchError
from robench.components.component import SHUFFLE, Configured
from robench.components.file_reads import files_read_by, recording_reads
from robench.components.fingerprint import Reach
from robench.tensors.clouds import Clouds, NotCloudsError
from robench.tensors.draws import Draws
from robench.tensors.isolation import generators_state, isolated
from robench.tensors.networks import are_probabilities, classes_of, frozen_copy, logits_of
from robench.threats.threat import Threat

# Far above float32 rounding, and far below the effect of sampling points in another order.
_SAME_LOGITS = 1e-4

Classifier = Callable[[Clouds, Draws], Tensor]


@dataclass(frozen=True, eq=False)
class Victim:
    """A frozen network in eval mode, and what a trial has shown of it.

    Attributes:
        shuffle: Each call gets a fresh order of points.
        mixes_samples: A cloud's logits depend on the rest of its batch, so it gets one at a time.
        trial_logits: Its logits on the trial clouds. None if the same seed does not repeat them,
            or if it is built in, so that its code and weights are known to be all that counts.
    """

    network: nn.Module
    reach: Reach
    shuffle: bool
    is_random: bool
    class_count: int
    gives_probabilities: bool
    mixes_samples: bool
    trial_logits: Tensor | None

    @classmethod
    def build(cls, victim: Configured, trial_clouds: Tensor) -> "Victim":
        """Make the network, and try it on a few clouds."""
        with isolated(0, trial_clouds.device, gradients=False), recording_reads() as reads:
            network = victim()
            if not isinstance(network, nn.Module):
                raise TypeError(f"it returned {type(network).__name__}, not a torch.nn.Module")
            # The network may be the caller's own, which must stay as it is.
            network = frozen_copy(network).cpu().float()
            reach = Reach((network,), maker=victim.component.function)
            network.to(trial_clouds.device)
            before = generators_state(trial_clouds.device)
            logits = logits_of(network(trial_clouds.clone()), len(trial_clouds))
            drew = generators_state(trial_clouds.device) != before
            shuffle = victim.options[SHUFFLE.name]
            if shuffle is None:
                shuffle = victim.about.order_dependent
            if shuffle is None:
                reordered = trial_clouds[:, torch.randperm(trial_clouds.shape[1])]
                shuffle = not _are_same(logits, logits_of(network(reordered), len(trial_clouds)))
        files_read_by[reach.fingerprint].update(reads.hashes)
        is_known = victim.component.is_built_in
        trial_logits, mixes = (None, False) if is_known else _try_batches(network, trial_clouds)
        return cls(
            network,
            reach,
            shuffle,
            is_random=shuffle or drew,
            class_count=logits.shape[1],
            gives_probabilities=are_probabilities(logits),
            mixes_samples=mixes,
            trial_logits=trial_logits,
        )

    @property
    def fingerprint(self) -> str:
        """A hash of its code and weights."""
        return self.reach.fingerprint

    @property
    def classes(self) -> tuple[str, ...]:
        return classes_of(self.network)

    def copy(self) -> "Victim":
        """A copy, so that an attack cannot change the victim that judges it."""
        return replace(self, network=frozen_copy(self.network))

    def __call__(self, clouds: Clouds, shuffles: Draws) -> Tensor:
        def classify(samples: Tensor, points: Tensor) -> Tensor:
            if not points.shape[1]:
                return points.new_full((len(points), self.class_count), torch.nan)
            if self.shuffle:
                order = shuffles[samples].permutation(points.shape[1])
                points = points.take_along_dim(order[..., None], dim=1)
            points = points.to(torch.float32, copy=True)
            if self.mixes_samples:
                return torch.cat([logits_of(self.network(c.clone()), 1) for c in points.split(1)])
            return logits_of(self.network(points), len(points))

        with recording_reads(only_python=True) as reads:
            logits = clouds.apply(classify)
        files_read_by[self.fingerprint].update(reads.hashes)
        return logits


def _are_same(one: Tensor, other: Tensor) -> bool:
    tolerance = _SAME_LOGITS * float(one.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(one, other, rtol=0, atol=tolerance, equal_nan=True)


def _try_batches(network: nn.Module, clouds: Tensor) -> tuple[Tensor | None, bool]:
    """The logits of two clouds if a seed repeats them, and whether each depends on the other."""
    first, last = clouds[0], clouds[-1]
    other = first.roll(1, dims=-1) / 2 + 0.1

    def logits(*pair: Tensor) -> Tensor:
        with isolated(0, clouds.device, gradients=False):
            return logits_of(network(torch.stack(pair)), len(pair))

    together = logits(first, last)
    if _are_same(together, torch.stack([logits(first, other)[0], logits(other, last)[1]])):
        return together, False
    return (together, True) if _are_same(together, logits(first, last)) else (None, False)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A defense, and the victim behind it."""

    defense: Configured
    victim: Victim

    @property
    def wraps(self) -> bool:
        """Whether the defense calls the victim itself."""
        return self.defense.takes("model")

    def __call__(self, points: Tensor, draws: Draws, shuffles: Draws) -> Tensor:
        if self.wraps:
            return self.around(self.victim, points, draws, shuffles)
        return self.victim(self.defend(points, draws).clone(), shuffles)

    def around(self, victim: Classifier, points: Tensor, draws: Draws, shuffles: Draws) -> Tensor:
        """The logits of a defense that calls a model, with `victim` as that model."""
        model = WrappedVictim(victim, shuffles, self.victim.classes, self.victim.class_count)
        return logits_of(self.defense(points, model=model, **self._injected(draws)), len(points))

    def defend(self, points: Tensor, draws: Draws) -> Clouds:
        """The output of a defense that only transforms clouds."""
        try:
            defended = Clouds.of(self.defense(points, **self._injected(draws)))
        except NotCloudsError as error:
            raise RobenchError(f"the defense returned {error}") from None
        if len(defended) != len(points):
            raise RobenchError(f"the defense returned {len(defended)} clouds for {len(points)}")
        return defended

    def certify(self, points: Tensor, threat: Threat, draws: Draws) -> Tensor:
        """The class that the defense certifies for each cloud under the threat, or -1."""
        assert self.defense.about.certifies
        model = WrappedVictim(self.victim, draws, self.victim.classes, self.victim.class_count)
        proven = self.defense.about.certifies(points, model, draws, threat, self.defense.options)
        if (proven := torch.as_tensor(proven)).shape != (len(points),):
            raise RobenchError("`certifies` must return one class for each cloud")
        return proven.long()

    def _injected(self, draws: Draws) -> dict[str, Any]:
        return {"draws": draws} if self.defense.takes("draws") else {}

    def is_undefended(self, trial_clouds: Tensor) -> bool:
        """Whether the defense leaves these clouds as they are, and draws nothing."""
        if self.wraps or self.defense.takes("draws"):
            return False
        with isolated(0, trial_clouds.device, gradients=True):
            defended = Clouds.of(self.defense(trial_clouds.clone()))
        return bool(defended.mask.all()) and torch.equal(
            defended.points.to(trial_clouds), trial_clouds
        )

    def is_random(self, trial_clouds: Tensor) -> bool:
        """Whether it is declared random, uses a global generator, or differs between two seeds."""
        answers, drew = zip(*(self._trial(trial_clouds, seed) for seed in range(2)), strict=True)
        declared = self.victim.shuffle or self.defense.takes("draws")
        return declared or any(drew) or not torch.equal(*answers)

    def trial_logits(self, trial_clouds: Tensor) -> Tensor | None:
        """Its logits on these clouds; None if the same seed does not repeat them."""
        first, second = (self._trial(trial_clouds, 0)[0] for _ in range(2))
        return first if _are_same(first, second) else None

    def _trial(self, clouds: Tensor, seed: int) -> tuple[Tensor, bool]:
        """The logits, and whether it drew from a global generator."""
        draws = Draws.seeded(seed, range(len(clouds)), "trial", clouds.device)
        with isolated(seed, clouds.device, gradients=True):
            before = generators_state(clouds.device)
            logits = self(clouds.clone(), draws, draws).detach().nan_to_num()
            return logits, generators_state(clouds.device) != before


@dataclass(frozen=True, eq=False)
class WrappedVictim:
    """The `model` that a defense is given. `classes` is empty if the victim names none."""

    _classify: Classifier
    _shuffles: Draws
    classes: tuple[str, ...]
    class_count: int

    def __call__(self, points: Any) -> Tensor:
        """A voting defense may ask about any number of clouds at once."""
        clouds, shuffles = Clouds.of(points), self._shuffles
        return self._classify(clouds, shuffles[torch.arange(len(clouds)) % len(shuffles)])
