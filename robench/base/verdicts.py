"""What the referee decided."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_ANSWER = -1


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
        """Right both clean and attacked."""
        return self.clean_right & self.attacked_right

    @property
    def success(self) -> NDArray[np.bool_]:
        """Right when clean, and wrong after the attack; if there are targets, on the target."""
        if self.targets is None:
            return self.clean_right & ~self.attacked_right
        return self.clean_right & (majority(self.attacked_votes, self.targets) == self.targets)


def majority(votes: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The label where more than half of the votes are for it, else the commonest wrong vote."""
    right = votes == labels[:, None]
    tallies = np.zeros((len(votes), votes.max() - NO_ANSWER + 1), np.int64)
    np.add.at(tallies, (np.arange(len(votes))[:, None], votes - NO_ANSWER), ~right)
    commonest_wrong = tallies.argmax(1) + NO_ANSWER
    return np.where(right.mean(1) > 0.5, labels, commonest_wrong)
