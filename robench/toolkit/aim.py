"""The goal of an attack, untargeted or targeted, and the losses for it."""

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
    """The largest wrong logit minus the true one. It is positive once the model is fooled."""
    own, others = _own_and_others(logits, labels)
    return others.amax(1) - own


def logit_difference(logits: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
    """Each sample's logit for its target class, minus that for its true class."""
    return _own_and_others(logits, targets)[0] - _own_and_others(logits, labels)[0]


def top_wrong_classes(logits: Tensor, labels: Tensor, count: int) -> Tensor:
    """Each sample's most likely wrong classes, the most likely first: `[up to count, B]`."""
    others = _own_and_others(logits, labels)[1]
    return others.topk(max(0, min(count, others.shape[1] - 1))).indices.T


def log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """The log-odds against the true class. Their softplus is the cross-entropy.

    The gradient has the direction of the cross-entropy's, but does not round to zero when the
    model is confident.
    """
    own, others = _own_and_others(logits, labels)
    return others.logsumexp(1) - own


@dataclass(frozen=True, eq=False)
class Aim:
    """An attack's goal: any wrong class, or under a targeted threat each sample's target class.

    Its methods map logits to one loss for each sample, and serve both cases.

    Attributes:
        classes: The true classes, or the targets.
        sign: 1 if untargeted, and -1 if targeted.
    """

    classes: Tensor
    sign: int

    @classmethod
    def of(cls, batch: Batch, threat: Threat) -> "Aim":
        return cls(batch.targets, -1) if threat.targeted else cls(batch.labels, 1)

    def __getitem__(self, samples: Any) -> "Aim":
        return Aim(self.classes[samples], self.sign)

    def margin(self, logits: Tensor) -> Tensor:
        """The margin, to be maximised. It is positive once the goal is reached."""
        return self.sign * margin(logits, self.classes)

    def log_odds(self, logits: Tensor) -> Tensor:
        """To be maximised: like the cross-entropy, but its gradient does not vanish."""
        return self.sign * log_odds(logits, self.classes)

    def cross_entropy(self, logits: Tensor) -> Tensor:
        """To be minimised: the target's cross-entropy, or minus that of the true class."""
        return -self.sign * softplus(log_odds(logits, self.classes))

    def cw_loss(self, logits: Tensor, kappa: float = 0.0) -> Tensor:
        """Carlini and Wagner's loss, to be minimised. It is 0 once the margin reaches `kappa`."""
        return (kappa - self.margin(logits)).clamp_min(0)
