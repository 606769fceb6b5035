"""The per-sample results of an attack, and the accuracies and success rates that they give."""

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
    """One boolean for each sample. Every rate of a run or a leaderboard is defined here.

    Attributes:
        clean_correct: The clean cloud is classified correctly.
        attacked_correct: The attacked cloud is classified correctly.
        violations: The attacked cloud exceeds the threat's limits.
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
        clean_votes: The predicted class of the clean cloud, `[B, draws]`, or -1 for no answer. A
            draw is one evaluation of a randomised model.
        attacked_votes: The same for the attacked cloud.
        violations: `[B]`, true where the attacked cloud exceeds the threat's limits.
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
        """Build the verdicts from the columns that a run folder stores for one cell."""
        votes = columns["clean_votes"], columns["attacked_votes"]
        optional = columns.get("target"), columns.get("certified")
        return cls(columns["label"], *votes, columns["violation"] != "", *optional)

    @property
    def clean_right(self) -> NDArray[np.bool_]:
        """Whether the clean cloud is classified correctly in more than half of the draws."""
        return majority(self.clean_votes, self.labels) == self.labels

    @property
    def attacked_right(self) -> NDArray[np.bool_]:
        """Whether the attacked cloud is classified correctly in more than half of the draws."""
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
        """The outcome for each sample, by majority vote over the draws."""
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
    correct = votes == labels[:, None]
    tallies = np.zeros((len(votes), votes.max() - NO_ANSWER + 1), np.int64)
    np.add.at(tallies, (np.arange(len(votes))[:, None], votes - NO_ANSWER), ~correct)
    commonest_wrong = tallies.argmax(1) + NO_ANSWER
    return np.where(correct.mean(1) > 0.5, labels, commonest_wrong)
