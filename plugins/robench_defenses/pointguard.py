"""PointGuard: a vote over small random subsets, with a certificate."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import one_hot

from robench import Dataset, Draws, RobenchError, Threat, Trainable, about
from robench.checkpoints import Checkpoint
from robench_defenses.certificate import max_margin_change, vote_margin_lower_bound
from robench_defenses.networks.subset_classifier import (
    SUBSET_SIZE,
    SubsetClassifier,
    setup_training,
)
from robench_defenses.networks.weights import load_network


def _certify(
    points: Tensor, model: Any, draws: Draws, threat: Threat, options: Mapping[str, Any]
) -> Tensor:
    """The certified class of each cloud, or -1."""
    certified = torch.full((len(points),), -1)
    if (max_change := max_margin_change(threat, points.shape[1], SUBSET_SIZE)) >= 1:
        return certified
    for row, cloud in enumerate(points):
        logits = _subset_logits(
            cloud[None], model, draws[[row]], options["proof"], options["weights"]
        )
        counts = logits[0].argmax(1).bincount(minlength=logits.shape[2])
        if vote_margin_lower_bound(counts.tolist()) > max_change:
            certified[row] = counts.argmax()
    return certified


@about(
    citation="Liu, Jia, Gong, PointGuard, CVPR 2021",
    certifies=_certify,
    trainable=Trainable(
        setup_training, dataset="modelnet40-random", epochs=80, batch_size=128, lr=1e-2
    ),
)
def pointguard(
    points: Tensor,
    model: Any,
    draws: Draws,
    *,
    votes: PositiveInt = 1000,
    proof: PositiveInt = 10000,
    weights: Path | None = None,
) -> Tensor:
    """Classify by a majority vote of random 16-point subsets. Its own PointNet replaces the victim.

    It certifies against limits on the counts `moved`, `added` and `dropped`: see the column
    `certified_accuracy`. An attack's gradient is that of the mean softmax.

    Args:
        votes: The number of subsets that vote on a prediction.
        proof: The number of subsets from which a certificate is computed.
        weights: A checkpoint from `robench train -f pointguard`, to use instead of the shipped one.
    """
    logits = _subset_logits(points, model, draws, votes, weights)
    soft = logits.log_softmax(2).logsumexp(1)
    counts = one_hot(logits.argmax(2), logits.shape[2]).sum(1)
    # The softmax adds less than one vote, so it only breaks ties and ranks classes with no votes.
    log_votes = torch.logaddexp(counts.log(), soft.detach().log_softmax(1) - 1)
    return log_votes + (soft - soft.detach())


def _subset_logits(
    points: Tensor, model: Any, draws: Draws, count: int, weights: Path | None
) -> Tensor:
    """Each subset's logits `[B, count, classes]`, in the order of the victim's classes."""
    network = load_network(_build, "pointguard", weights, points.device)
    logits = network(points, subsets(points.shape[1], count, draws))
    own, wanted = ([*map(Dataset.plain_name, each.classes)] for each in (network, model))
    if own and wanted and set(wanted) <= set(own):
        return logits if own == wanted else logits[..., [own.index(name) for name in wanted]]
    if own or wanted or logits.shape[2] != model.class_count:
        raise RobenchError(
            "PointGuard's network does not know the victim's classes by name; train one on your "
            "data with `robench train -f pointguard -d DATA`, and give it as weights=FILE"
        )
    return logits


def subsets(size: int, count: int, draws: Draws) -> Tensor:
    """Uniform subsets of 16 of `size` points, `[B, count, 16]`, by Floyd's algorithm."""
    chosen: list[Tensor] = []
    for last in range(max(0, size - SUBSET_SIZE), size):
        pick = draws.integers(last + 1, count)
        chosen.append(pick.where((torch.stack(chosen) != pick).all(0), last) if chosen else pick)
    return torch.stack(chosen, 2)


def _build(stored: Checkpoint) -> SubsetClassifier:
    return SubsetClassifier(stored.classes, len(stored.tensors.get("out.bias", range(1))))
