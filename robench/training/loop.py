"""The steps of training. A step's draws come from the seed and its number, so a run can resume."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from statistics import mean

import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from robench import ops
from robench.base.errors import RobenchError
from robench.base.progress import Progress
from robench.tensors.isolation import isolated
from robench.tensors.networks import logits_of
from robench.training.adversary import attacked
from robench.training.augmentation import posed, shuffled, thinned
from robench.training.inputs import Samples
from robench.training.recipe import CLIPPED_NORM, Recipe
from robench.training.state import SavedState

_SECONDS_BETWEEN_SAVES = 60
_STEPS_IN_A_REPORT = 25
_MOST_BATCHES_FOR_STATISTICS = 50


@dataclass(frozen=True, eq=False)
class Trainer:
    """A network, and what it learns from."""

    network: nn.Module
    samples: Samples
    recipe: Recipe
    device: torch.device

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        return self.recipe.optimiser(self.network)

    @property
    def batches(self) -> int:
        return self.recipe.batches(len(self.samples))

    @property
    def steps(self) -> int:
        return self.recipe.epochs * self.batches

    @property
    def uses_bfloat16(self) -> bool:
        return self.device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def run(self, state: SavedState, progress: Progress) -> None:
        """Take the steps that `state` lacks, saving it as they go."""
        if done := state.restore(self.network, self.optimiser):
            progress.say(f"Going on after step {done} of {self.steps}, from {state.path}")
        stretches = list(self._stretches(done))
        work = [
            (
                self.recipe.points_at(steps[0], self.steps),
                f"epoch {steps[0] // self.batches + 1} of {self.recipe.epochs}",
                round(len(steps) * len(self.samples) / self.batches),
            )
            for steps in stretches
        ]
        self.network.train()
        for norm in self._norms(frozen=True):
            norm.eval()
        saved, losses = time.monotonic(), []
        for position in progress.track(work):
            for step in stretches[position]:
                losses.append(self._step(step))
                ends_epoch = (step + 1) % self.batches == 0
                if ends_epoch or time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                    state.write(self.network, self.optimiser, step + 1)
                    saved = time.monotonic()
                if ends_epoch:
                    progress.say(f"Loss in {work[position][1]}: {mean(losses):.3f}")
                    losses.clear()

    def retake_statistics(self) -> None:
        """The norms' running statistics, from whole clouds and with dropout off."""
        momenta = {norm: norm.momentum for norm in self._norms(frozen=False)}
        self.network.eval()
        for norm in momenta:
            norm.train().reset_running_stats()
            norm.momentum = None
        batches = self._epoch(self.recipe.epochs)[:_MOST_BATCHES_FOR_STATISTICS] if momenta else ()
        with self._seeded("statistics", gradients=False), ops.quick_training():
            for batch in batches:
                self.network(posed(shuffled(self.samples.take(batch, self.device)[0])))
        for norm, momentum in momenta.items():
            norm.eval().momentum = momentum

    def count_right(self, test: Samples) -> int:
        """In float32, with the points in their stored order."""
        self.network.eval()
        right = 0
        with self._seeded("test", gradients=False):
            for batch in torch.arange(len(test)).split(self.recipe.batch_size):
                points, labels = test.take(batch, self.device)
                if not (logits := logits_of(self.network(points), len(points))).isfinite().all():
                    raise self._diverged("the trained network's logits are not finite")
                right += int((logits.argmax(dim=1) == labels).sum())
        return right

    def _norms(self, *, frozen: bool) -> list[_BatchNorm]:
        """A batch norm whose weights are frozen keeps its statistics too."""
        norms = [each for each in self.network.modules() if isinstance(each, _BatchNorm)]
        return [each for each in norms if frozen == (each.affine and not each.weight.requires_grad)]

    def _stretches(self, done: int) -> Iterator[range]:
        """The steps left, in runs that stay within an epoch."""
        while done < self.steps:
            length = min(_STEPS_IN_A_REPORT, self.batches - done % self.batches)
            yield range(done, done + length)
            done += length

    def _epoch(self, epoch: int) -> tuple[torch.Tensor, ...]:
        with self._seeded(f"epoch {epoch}", gradients=False):
            return torch.randperm(len(self.samples)).tensor_split(self.batches)

    def _step(self, step: int) -> float:
        epoch, batch = divmod(step, self.batches)
        points, labels = self.samples.take(self._epoch(epoch)[batch], self.device)
        with self._seeded(f"step {step}", gradients=True), ops.quick_training():
            fewer = self.recipe.points_at(step, self.steps)
            points = posed(shuffled(points, fewer) if fewer else thinned(shuffled(points)))
            if (threat := self.recipe.adversarial) and step:
                worst = attacked(self.network, points, labels, threat, self.recipe.attack_steps)
                points = points.lerp(worst, self.recipe.attack_share(step, self.steps))
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
                if callable(own_loss := getattr(self.network, "training_loss", None)):
                    loss = own_loss(points, labels)
                else:
                    loss = functional.cross_entropy(
                        logits_of(self.network(points), len(points)), labels
                    )
            if not loss.isfinite():
                raise self._diverged(f"the loss is {loss.item()} at step {step + 1}")
            loss.backward()
            if not nn.utils.clip_grad_norm_(self.network.parameters(), CLIPPED_NORM).isfinite():
                raise self._diverged(f"the gradient is not finite at step {step + 1}")
            for group in self.optimiser.param_groups:
                group["lr"] = self.recipe.rate(step, self.steps)
            self.optimiser.step()
            self.optimiser.zero_grad()
        return loss.item()

    @contextmanager
    def _seeded(self, purpose: str, *, gradients: bool) -> Iterator[None]:
        with isolated(seed_for(self.recipe.seed, purpose), self.device, gradients=gradients):
            yield

    def _diverged(self, sign: str) -> RobenchError:
        advice = f"Start again with --force and an --lr under {self.recipe.lr:g}"
        return RobenchError(f"training diverged: {sign}. {advice}")


def seed_for(seed: int, purpose: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {purpose}".encode()).digest()[:7])
