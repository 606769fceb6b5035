"""The rates."""

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from robench import Clouds, Verdicts, about


@about(summary="rate")
def clean_accuracy(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """Right after the defense, with no attack."""
    return verdicts.outcomes.rates()["clean_accuracy"]


@about(summary="rate", shown="bounded")
def robust_accuracy(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """Right both clean and attacked."""
    return verdicts.outcomes.rates()["robust_accuracy"]


@about(summary="rate")
def success_rate(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """Of those right when clean, the share now wrong."""
    return verdicts.outcomes.rates()["success_rate"]


@about(summary="rate", shown="unbounded")
def error_rate(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """The papers' rate: wrong after the attack, over all samples."""
    return verdicts.outcomes.rates()["error_rate"]


@about(shown="never")
def draw_accuracy(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """The share of draws that are right both clean and attacked."""
    labels = verdicts.labels[:, None]
    return ((verdicts.clean_votes == labels) & (verdicts.attacked_votes == labels)).mean(1)


@about(summary="rate", shown="bounded")
def certified_accuracy(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> ArrayLike:
    """Proven right against every attack within the threat, behind a defense that certifies."""
    return verdicts.outcomes.rates().get("certified_accuracy", np.full(len(clean), np.nan))
