"""What an attack is after, and the losses that measure how near it is."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from robench.threats.threat import Threat
from robench.toolkit.batch import Batch


def _own_and_others(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    index = labels[:, None]
    return logits.gather(1, index)[:, 0], logits.scatter(1, index, -torch.inf)


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The best wrong logit minus the true one: positive once the model is fooled."""
    own, others = _own_and_others(logits, labels)
    return others.amax(1) - own


def lead(logits: Tensor, rivals: Tensor, labels: Tensor) -> Tensor:
    """Each sample's logit for its rival class, minus the true one."""
    return _own_and_others(logits, rivals)[0] - _own_and_others(logits, labels)[0]


def likeliest_rivals(logits: Tensor, labels: Tensor, most: int) -> Tensor:
    """Each sample's wrong classes `[up to most, B]`, the likeliest first."""
    others = _own_and_others(logits, labels)[1]
    return others.topk(max(0, min(most, others.shape[1] - 1))).indices.T


def log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """The log-odds against the true class; its softplus is the cross-entropy.

    Its gradient points where the cross-entropy's does, but does not round to zero when the model
    is confident.
    """
    own, others = _own_and_others(logits, labels)
    return others.logsumexp(1) - own


@dataclass(frozen=True, eq=False)
class Aim:
    """Any wrong class, or under a targeted threat each sample's target. Methods give `[B]`.

    Attributes:
        classes: The true classes, or the targets.
        sign: 1 to leave `classes`, and -1 to reach them.
    """

    classes: Tensor
    sign: int

    @classmethod
    def of(cls, batch: Batch, threat: Threat) -> "Aim":
        return cls(batch.targets, -1) if threat.targeted else cls(batch.labels, 1)

    def __getitem__(self, samples: Any) -> "Aim":
        return Aim(self.classes[samples], self.sign)

    def margin(self, logits: Tensor) -> Tensor:
        """To raise: positive once the aim is reached."""
        return self.sign * margin(logits, self.classes)

    def log_odds(self, logits: Tensor) -> Tensor:
        """To raise: the cross-entropy's direction, without its vanishing gradient."""
        return self.sign * log_odds(logits, self.classes)

    def cross_entropy(self, logits: Tensor) -> Tensor:
        """To lower: the target's cross-entropy, or minus the true class's."""
        return -self.sign * softplus(log_odds(logits, self.classes))

    def shortfall(self, logits: Tensor, kappa: float = 0.0) -> Tensor:
        """To lower: Carlini and Wagner's loss, which is 0 once the margin is `kappa`."""
        return (kappa - self.margin(logits)).clamp_min(0)
