"""What the referee decided."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_ANSWER = -1

Bits = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Yes or no for each sample. Every rate of a run or a leaderboard is defined here.

    Attributes:
        clean_correct: The clean cloud is classified correctly.
        attacked_correct: The attacked cloud is.
        violations: The attack broke the threat.
        on_target: Under a targeted threat, the attacked cloud gets its target class; else None.
        certified: Behind a defense that certifies, the true class is proven; else None.
    """

    clean_correct: Bits
    attacked_correct: Bits
    violations: Bits
    on_target: Bits | None = None
    certified: Bits | None = None

    @cached_property
    def robust(self) -> Bits:
        return self.clean_correct & self.attacked_correct

    @cached_property
    def success(self) -> Bits:
        fooled = self.clean_correct & ~self.attacked_correct
        return fooled if self.on_target is None else fooled & self.on_target

    def rates(self) -> dict[str, NDArray[np.float64]]:
        """For each rate, 1 or 0 on each sample, and NaN on those that it leaves out."""
        rates = {
            "clean_accuracy": self.clean_correct,
            "robust_accuracy": self.robust,
            "success_rate": np.where(self.clean_correct, self.success, np.nan),
            "error_rate": ~self.attacked_correct,
            **({} if self.certified is None else {"certified_accuracy": self.certified}),
        }
        return {name: values.astype(float) for name, values in rates.items()}


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One verdict for each sample, as NumPy arrays.

    Attributes:
        labels: The true classes `[B]`.
        clean_votes: The class given to the clean cloud in each draw, `[B, draws]`; -1 for none.
        attacked_votes: The same for the attacked cloud.
        violations: `[B]`, true where the attack broke the threat.
        targets: Under a targeted threat, the classes to reach `[B]`; else None.
        certified: Behind a defense that certifies, the class that it proves throughout the threat
            `[B]`, or -1; else None.
    """

    labels: NDArray[np.int64]
    clean_votes: NDArray[np.int64]
    attacked_votes: NDArray[np.int64]
    violations: NDArray[np.bool_]
    targets: NDArray[np.int64] | None = None
    certified: NDArray[np.int64] | None = None

    @classmethod
    def stored(cls, columns: Mapping[str, NDArray[Any]]) -> "Verdicts":
        """From the columns of a cell in a run folder."""
        votes = columns["clean_votes"], columns["attacked_votes"]
        optional = columns.get("target"), columns.get("certified")
        return cls(columns["label"], *votes, columns["violation"] != "", *optional)

    @property
    def clean_right(self) -> NDArray[np.bool_]:
        """Right on more than half of the draws, with no attack."""
        return majority(self.clean_votes, self.labels) == self.labels

    @property
    def attacked_right(self) -> NDArray[np.bool_]:
        """Right on more than half of the draws, after the attack."""
        return majority(self.attacked_votes, self.labels) == self.labels

    @property
    def robust(self) -> NDArray[np.bool_]:
        """Classified correctly both clean and attacked."""
        return self.outcomes.robust

    @property
    def success(self) -> NDArray[np.bool_]:
        """Correct when clean and wrong after the attack; if there are targets, on the target."""
        return self.outcomes.success

    @property
    def outcomes(self) -> Outcomes:
        """What the votes come to."""
        targets, proven = self.targets, self.certified
        return Outcomes(
            self.clean_right,
            self.attacked_right,
            self.violations,
            None if targets is None else majority(self.attacked_votes, targets) == targets,
            None if proven is None else proven == self.labels,
        )


def majority(votes: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The label where more than half of the votes are for it, else the commonest wrong vote."""
    right = votes == labels[:, None]
    tallies = np.zeros((len(votes), votes.max() - NO_ANSWER + 1), np.int64)
    np.add.at(tallies, (np.arange(len(votes))[:, None], votes - NO_ANSWER), ~right)
    commonest_wrong = tallies.argmax(1) + NO_ANSWER
    return np.where(right.mean(1) > 0.5, labels, commonest_wrong)
