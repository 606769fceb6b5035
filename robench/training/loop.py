"""The training loop. Each step is seeded from its number, so a resumed run ends the same."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from robench import ops
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.progress import Progress
from robench.components.component import Configured
from robench.tensors.isolation import isolated
from robench.training.recipe import MAX_GRADIENT_NORM, Recipe
from robench.training.state import SavedState

_SECONDS_BETWEEN_SAVES = 60
_STEPS_BETWEEN_UPDATES = 25


class Trainer(ABC):
    """The loop for every kind of network. A subclass supplies the network and its loss.

    Attributes:
        network: The network to train, on `device`.
        rows: The rows of `data` to train on.
    """

    network: nn.Module
    rows: Tensor

    def __init__(
        self, subject: Configured, data: Dataset, recipe: Recipe, device: torch.device
    ) -> None:
        self.subject, self.data, self.recipe, self.device = subject, data, recipe, device

    @abstractmethod
    def loss(self, rows: Tensor, step: int) -> Tensor:
        """The loss on some rows of the dataset, as a scalar."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What the card's recipe says beyond the hyperparameters."""

    @abstractmethod
    def finish(self, path: Path, card: dict[str, Any], progress: Progress) -> None:
        """After the last step: add any test results to the card, and write the checkpoint."""

    @property
    def batch_count(self) -> int:
        return self.recipe.batch_count(len(self.rows))

    @property
    def steps(self) -> int:
        return self.recipe.epochs * self.batch_count

    def run(self, state: SavedState, progress: Progress) -> float | None:
        """Train from the saved state on. Returns the last epoch's mean loss, if that is known."""
        optimiser = self.recipe.optimiser(self.network)
        done, losses = state.restore(self.network, optimiser)
        if done:
            progress.say(f"Resuming after step {done} of {self.steps}, from {state.path}")
        chunks = list(self._chunks(done))
        work = [
            (
                self.pace(steps[0]),
                f"epoch {steps[0] // self.batch_count + 1} of {self.recipe.epochs}",
                round(len(steps) * len(self.rows) / self.batch_count),
            )
            for steps in chunks
        ]
        self.network.train()
        for norm in self.batch_norms(frozen=True):
            norm.eval()
        saved_at = time.monotonic()
        for position in progress.track(work):
            for step in chunks[position]:
                if step % self.batch_count == 0:
                    losses.clear()
                losses.append(self._step(step, optimiser))
                ends_epoch = (step + 1) % self.batch_count == 0
                if ends_epoch or time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                    state.write(self.network, optimiser, step + 1, losses)
                    saved_at = time.monotonic()
                if ends_epoch:
                    progress.say(f"Loss in {work[position][1]}: {mean(losses):.3f}")
        self.network.eval()
        return mean(losses) if losses else None

    def pace(self, step: int) -> int | None:
        """Steps with equal values take equally long. The estimate of the time left uses this."""
        return None

    def batches(self, epoch: int) -> tuple[Tensor, ...]:
        """The rows of each batch of an epoch."""
        with self.seeded(f"epoch {epoch}"):
            return self.rows[torch.randperm(len(self.rows))].tensor_split(self.batch_count)

    def batch_norms(self, *, frozen: bool) -> list[_BatchNorm]:
        """The frozen batch norms, which keep their running statistics too, or the others."""
        norms = [each for each in self.network.modules() if isinstance(each, _BatchNorm)]
        return [each for each in norms if frozen == (each.affine and not each.weight.requires_grad)]

    def seeded(self, purpose: str, *, gradients: bool = False) -> AbstractContextManager[None]:
        """Seed the global generators from the run's seed and a purpose, such as `step 7`."""
        digest = hashlib.sha256(f"{self.recipe.seed} {purpose}".encode()).digest()
        return isolated(int.from_bytes(digest[:7]), self.device, gradients=gradients)

    def diverged(self, symptom: str) -> RobenchError:
        advice = f"Start again with --force and an --lr under {self.recipe.lr:g}"
        return RobenchError(f"training diverged: {symptom}. {advice}")

    def _chunks(self, done: int) -> Iterator[range]:
        """The remaining steps, split for the progress bar. No chunk spans two epochs."""
        while done < self.steps:
            length = min(_STEPS_BETWEEN_UPDATES, self.batch_count - done % self.batch_count)
            yield range(done, done + length)
            done += length

    def _step(self, step: int, optimiser: torch.optim.Optimizer) -> float:
        epoch, batch = divmod(step, self.batch_count)
        rows = self.batches(epoch)[batch]
        with self.seeded(f"step {step}", gradients=True), ops.quick_training():
            loss = self.loss(rows, step)
            if not loss.isfinite():
                raise self.diverged(f"the loss is {loss.item()} at step {step + 1}")
            loss.backward()
            norm = nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
            if not norm.isfinite():
                raise self.diverged(f"the gradient is not finite at step {step + 1}")
            for group in optimiser.param_groups:
                group["lr"] = self.recipe.learning_rate(step, self.steps)
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()
