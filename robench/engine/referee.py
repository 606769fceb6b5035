"""The referee: it runs an attack on a copy of everything, and judges the clouds itself."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robench.batch import Batch
from robench.clouds import Clouds
from robench.components.component import Configured
from robench.data import Dataset
from robench.draws import Draws, derive_seed
from robench.engine.isolation import isolated
from robench.engine.pipeline import Pipeline, Victim
from robench.model import Meter, Model
from robench.store.blocks import Columns
from robench.threats.admission import admit
from robench.threats.threat import Threat
from robench.verdicts import NO_ANSWER


@dataclass(frozen=True, eq=False)
class Referee:
    """Attacks and judges the samples of one dataset, with one seed, on one device."""

    dataset: Dataset
    seed: int
    device: torch.device

    def clean(self, ids: Sequence[str]) -> Tensor:
        """A fresh copy of the clean clouds."""
        return self._tensor(self.dataset.points, ids)

    def labels(self, victim: Victim, ids: Sequence[str]) -> NDArray[np.int64]:
        """The true classes, as indices into the victim's logits."""
        return self.dataset.labels_for(victim.classes)[self.dataset.select(ids=ids)]

    def attack(
        self, attack: Configured, victim: Victim, threat: Threat, ids: Sequence[str]
    ) -> Columns:
        """Run an attack on some samples, and keep what it returns as far as the threat allows."""
        meter = Meter.start(len(ids))
        with isolated(derive_seed(self.seed, *ids, "attack"), self.device, gradients=True):
            shuffles = self._draws(ids, "attack's shuffles")
            model = Model(
                victim.is_random,
                victim.copy(),
                attack.about.access,
                self.clean(ids),
                shuffles,
                meter,
                np.arange(len(ids)),
            )
            batch = self._batch(victim, ids)
            started = time.perf_counter()
            result = attack(model, batch, threat.model_copy())
            seconds = time.perf_counter() - started
        clouds, violations = admit(threat, self.clean(ids), result)
        return {
            "points": clouds.points.cpu().numpy(),
            "mask": clouds.mask.cpu().numpy(),
            "violation": np.array(violations),
            "forward_passes": meter.forward,
            "backward_passes": meter.backward,
            "attack_seconds": np.full(len(ids), seconds / len(ids)),
        }

    def votes(
        self, pipeline: Pipeline, clouds: Clouds, ids: Sequence[str], draws: int
    ) -> NDArray[np.int64]:
        """The class that the pipeline gives each cloud in each draw, `[B, draws]`.

        Each cloud and draw is a call of its own: not even rounding depends on the batch, and a
        defense that draws once for its whole batch still gets independent draws.
        """
        votes = np.full((len(ids), draws), NO_ANSWER)
        for row, (name, cloud) in enumerate(zip(ids, clouds.unbind(), strict=True)):
            for draw in range(draws):
                seed = derive_seed(self.seed, name, f"judge {draw}")
                # A defense may optimise. Nothing else asks for a gradient, so this is free.
                with isolated(seed, self.device, gradients=True):
                    logits = pipeline(
                        cloud[None].clone(),
                        self._draws([name], f"defense {draw}"),
                        self._draws([name], f"judge's shuffle {draw}"),
                    )[0]
                if not logits.isnan().any():
                    votes[row, draw] = int(logits.argmax())
        return votes

    def _batch(self, victim: Victim, ids: Sequence[str]) -> Batch:
        labels = torch.from_numpy(self.labels(victim, ids)).to(self.device)
        onward = 1 + self._draws(ids, "target").integers(victim.class_count - 1)
        normals = self.dataset.normals
        return Batch(
            points=self.clean(ids),
            labels=labels,
            targets=(labels + onward) % victim.class_count,
            ids=tuple(ids),
            draws=self._draws(ids, "attack"),
            given_normals=None if normals is None else self._tensor(normals, ids),
        )

    def _tensor(self, array: NDArray[np.float32], ids: Sequence[str]) -> Tensor:
        return torch.from_numpy(array[self.dataset.select(ids=ids)]).to(self.device)

    def _draws(self, ids: Sequence[str], purpose: str) -> Draws:
        return Draws.seeded(self.seed, ids, purpose, self.device)
