"""The settings of a training run, and the optimiser that follows from them."""

import math
from typing import Annotated, Any

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError
from torch import nn

from robench.base.errors import RobenchError
from robench.threats.threat import Threat

CLIPPED_NORM = 5.0
_WEIGHT_DECAY = 0.05
_MOST_WARM_UP_STEPS = 300
_SHARE_ON_FEWER_POINTS = 0.8
_SHARE_OF_RAMP = 0.2


class Recipe(BaseModel):
    """What the user chooses; `robench.train` explains each."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    epochs: PositiveInt
    batch_size: Annotated[int, Field(ge=2)]
    lr: PositiveFloat
    points: PositiveInt | None
    limit: PositiveInt | None
    seed: int
    adversarial: Threat | None
    attack_steps: PositiveInt

    @classmethod
    def checked(cls, **values: Any) -> "Recipe":
        if isinstance(threat := values["adversarial"], str):
            threat = values["adversarial"] = Threat.parse(threat)
        if isinstance(threat, Threat) and (
            threat.allows != {"moves"} or threat.queries or threat.targeted
        ):
            raise RobenchError(f"train: adversarial={threat}: give limits on moves, as linf=0.05")
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{first['loc'][0]}={first['input']!r}: {first['msg']}"
            raise RobenchError(f"train: {problem}") from None

    def batches(self, samples: int) -> int:
        """How many nearly equal batches make an epoch. A batch norm cannot take one sample."""
        return min(math.ceil(samples / self.batch_size), samples // 2)

    def rate(self, step: int, steps: int) -> float:
        """A linear warm-up, then cosine decay."""
        warm_up = _warm_up(steps)
        if step < warm_up:
            return self.lr * (step + 1) / warm_up
        return self.lr * (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2

    def points_at(self, step: int, steps: int) -> int | None:
        """The last steps see whole clouds, as the victim will."""
        return self.points if step < _SHARE_ON_FEWER_POINTS * steps else None

    def attack_share(self, step: int, steps: int) -> float:
        """How much of the attack's move is kept. A network that has learnt nothing needs less."""
        return min(1.0, step / (_SHARE_OF_RAMP * steps))

    def optimiser(self, network: nn.Module) -> torch.optim.AdamW:
        learning = [weight for weight in network.parameters() if weight.requires_grad]
        groups = [
            {"params": [each for each in learning if each.ndim > 1], "weight_decay": _WEIGHT_DECAY},
            {"params": [each for each in learning if each.ndim <= 1], "weight_decay": 0.0},
        ]
        fused = all(each.is_floating_point() and (each.is_cpu or each.is_cuda) for each in learning)
        return torch.optim.AdamW(groups, self.lr, fused=fused)

    def described(self, samples: int) -> dict[str, Any]:
        """The choices and the fixed parts, for the card."""
        steps = self.epochs * self.batches(samples)
        chosen = self.model_dump(exclude={"adversarial", "attack_steps"})
        if self.adversarial:
            chosen |= {"adversarial": str(self.adversarial), "attack_steps": self.attack_steps}
        return chosen | {
            "optimiser": "AdamW",
            "weight_decay": _WEIGHT_DECAY,
            "schedule": "cosine",
            "steps": steps,
            "warm_up_steps": _warm_up(steps),
            "clipped_norm": CLIPPED_NORM,
        }


def _warm_up(steps: int) -> int:
    return min(_MOST_WARM_UP_STEPS, steps // 10)
