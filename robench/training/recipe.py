"""The hyperparameters of a training run, and its optimiser and learning-rate schedule."""

import math
from typing import Annotated, Any

import torch
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from torch import nn

from robench.base.errors import RobenchError, first_problem
from robench.threats.threat import Threat

MAX_GRADIENT_NORM = 5.0
_MAX_WARM_UP_STEPS = 300


class Recipe(BaseModel):
    """The hyperparameters, which `robench.train` explains. The defaults are those for victims."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    epochs: PositiveInt = 100
    batch_size: Annotated[int, Field(ge=2)] = 48
    lr: PositiveFloat = 1.5e-3
    weight_decay: NonNegativeFloat = 0.05
    points: PositiveInt | None = None
    limit: PositiveInt | None = None
    seed: int = 0
    adversarial: Threat | None = None
    attack_steps: PositiveInt = 7

    @classmethod
    def checked(cls, values: dict[str, Any]) -> "Recipe":
        """A recipe from a user's values, or an error that names the bad one."""
        if isinstance(threat := values.get("adversarial"), str):
            threat = values["adversarial"] = Threat.parse(threat)
        if isinstance(threat, Threat) and (
            threat.allows != {"moves"} or threat.queries or threat.targeted
        ):
            raise RobenchError(
                f"train: adversarial={threat}: give only limits on moves, such as linf=0.05"
            )
        try:
            return cls(**values)
        except ValidationError as error:
            name, reason = first_problem(error)
            raise RobenchError(f"train: {name}={values[name]!r}: {reason}") from None

    def batch_count(self, samples: int) -> int:
        """The number of nearly equal batches in an epoch. Batch norm needs two samples in each."""
        return min(math.ceil(samples / self.batch_size), samples // 2)

    def learning_rate(self, step: int, steps: int) -> float:
        """A linear warm-up, then cosine decay."""
        warm_up = _warm_up_steps(steps)
        if step < warm_up:
            return self.lr * (step + 1) / warm_up
        return self.lr * (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2

    def optimiser(self, network: nn.Module) -> torch.optim.AdamW:
        """AdamW, with no weight decay on biases and norms."""
        trainable = [weight for weight in network.parameters() if weight.requires_grad]
        groups = [
            {"params": [w for w in trainable if w.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [w for w in trainable if w.ndim <= 1], "weight_decay": 0.0},
        ]
        fused = all(w.is_floating_point() and (w.is_cpu or w.is_cuda) for w in trainable)
        return torch.optim.AdamW(groups, self.lr, fused=fused)

    def for_card(self, steps: int) -> dict[str, Any]:
        """The hyperparameters, and the parts of the recipe that cannot be changed."""
        chosen = self.model_dump(exclude={"adversarial", "attack_steps"})
        if self.adversarial:
            chosen |= {"adversarial": str(self.adversarial), "attack_steps": self.attack_steps}
        return chosen | {
            "optimiser": "AdamW",
            "schedule": "cosine",
            "steps": steps,
            "warm_up_steps": _warm_up_steps(steps),
            "clipped_norm": MAX_GRADIENT_NORM,
        }


def _warm_up_steps(steps: int) -> int:
    return min(_MAX_WARM_UP_STEPS, steps // 10)
