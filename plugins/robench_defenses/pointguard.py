"""PointGuard: a vote over small random subsets, with a certificate."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import one_hot

from robench import Dataset, Draws, RobenchError, Threat, about
from robench.checkpoints import Checkpoint
from robench_defenses.certificate import least_lead, most_sway
from robench_defenses.networks.subset_classifier import SUBSET, SubsetClassifier
from robench_defenses.networks.weights import frozen


def _certify(
    points: Tensor, model: Any, draws: Draws, threat: Threat, options: Mapping[str, Any]
) -> Tensor:
    proven = torch.full((len(points),), -1)
    if (sway := most_sway(threat, points.shape[1], SUBSET)) >= 1:
        return proven
    for row, cloud in enumerate(points):
        logits = _ballots(cloud[None], model, draws[[row]], options["proof"], options["weights"])
        counts = logits[0].argmax(1).bincount(minlength=logits.shape[2])
        if least_lead(counts.tolist()) > sway:
            proven[row] = counts.argmax()
    return proven


@about(citation="Liu, Jia, Gong, PointGuard, CVPR 2021", certifies=_certify)
def pointguard(
    points: Tensor,
    model: Any,
    draws: Draws,
    *,
    votes: PositiveInt = 1000,
    proof: PositiveInt = 10000,
    weights: Path | None = None,
) -> Tensor:
    """Let random subsets of 16 points vote. Its own small PointNet takes the victim's place.

    It certifies against limits on the counts `moved`, `added` and `dropped`: see the column
    `certified_accuracy`. An attack's gradient is that of the mean softmax.

    Args:
        votes: The subsets that decide an answer.
        proof: The subsets from which a certificate is worked out.
        weights: A network from `robench train-defense pointguard`, in place of the shipped one.
    """
    logits = _ballots(points, model, draws, votes, weights)
    soft = logits.log_softmax(2).logsumexp(1)
    counts = one_hot(logits.argmax(2), logits.shape[2]).sum(1)
    # Under one vote in all, the softmax only breaks ties, and ranks the classes that got none.
    tallies = torch.logaddexp(counts.log(), soft.detach().log_softmax(1) - 1)
    return tallies + (soft - soft.detach())


def _ballots(points: Tensor, model: Any, draws: Draws, count: int, weights: Path | None) -> Tensor:
    """Each subset's logits `[B, count, classes]`, in the order of the victim's classes."""
    network = frozen(_build, "pointguard", weights, points.device)
    logits = network(points, subsets(points.shape[1], count, draws))
    own, wanted = ([*map(Dataset.plain_name, each.classes)] for each in (network, model))
    if own and wanted and set(wanted) <= set(own):
        return logits if own == wanted else logits[..., [own.index(name) for name in wanted]]
    if own or wanted or logits.shape[2] != model.class_count:
        raise RobenchError(
            "PointGuard's network does not know the victim's classes by name; train one on your "
            "data with `robench train-defense pointguard -d DATA`, and give it as weights=FILE"
        )
    return logits


def subsets(size: int, count: int, draws: Draws) -> Tensor:
    """Uniform subsets of 16 of `size` points, `[B, count, 16]`, by Floyd's algorithm."""
    chosen: list[Tensor] = []
    for last in range(max(0, size - SUBSET), size):
        pick = draws.integers(last + 1, count)
        chosen.append(pick.where((torch.stack(chosen) != pick).all(0), last) if chosen else pick)
    return torch.stack(chosen, 2)


def _build(stored: Checkpoint) -> SubsetClassifier:
    return SubsetClassifier(stored.classes, len(stored.tensors.get("out.bias", range(1))))
