"""The rates."""

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from robench import Clouds, Verdicts, about


@about(summary="rate")
def clean_accuracy(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """The fraction of clean clouds that are classified correctly after the defense."""
    return verdicts.outcomes.rates()["clean_accuracy"]


@about(summary="rate", shown="bounded")
def robust_accuracy(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """The fraction of samples that are classified correctly both clean and attacked."""
    return verdicts.outcomes.rates()["robust_accuracy"]


@about(summary="rate")
def success_rate(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """Among the samples that are classified correctly when clean, the fraction that are fooled."""
    return verdicts.outcomes.rates()["success_rate"]


@about(summary="rate", shown="unbounded")
def error_rate(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """The fraction of all samples that are misclassified after the attack, as papers report it."""
    return verdicts.outcomes.rates()["error_rate"]


@about(shown="never")
def draw_accuracy(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """The fraction of random draws that are correct both clean and attacked."""
    labels = verdicts.labels[:, None]
    return ((verdicts.clean_votes == labels) & (verdicts.attacked_votes == labels)).mean(1)


@about(summary="rate", shown="bounded")
def certified_accuracy(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """The fraction of samples that a certified defense proves correct throughout the threat."""
    return verdicts.outcomes.rates().get("certified_accuracy", np.full(len(clean), np.nan))
