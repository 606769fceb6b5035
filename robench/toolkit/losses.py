"""Losses that an attack raises, one value for each sample."""

import torch
from torch import Tensor


def _own_and_others(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    index = labels[:, None]
    return logits.gather(1, index)[:, 0], logits.scatter(1, index, -torch.inf)


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The best wrong logit minus the true one: positive once the model is fooled."""
    own, others = _own_and_others(logits, labels)
    return others.amax(1) - own


def log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """The log-odds against the true class; its softplus is the cross-entropy.

    Its gradient points where the cross-entropy's does, but does not round to zero when the model
    is confident.
    """
    own, others = _own_and_others(logits, labels)
    return others.logsumexp(1) - own
