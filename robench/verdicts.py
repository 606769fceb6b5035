"""What the referee decided."""

from dataclasses import dataclass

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
    """

    labels: NDArray[np.int64]
    clean_votes: NDArray[np.int64]
    attacked_votes: NDArray[np.int64]
    violations: NDArray[np.bool_]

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
        """Right when clean, and wrong after the attack."""
        return self.clean_right & ~self.attacked_right


def majority(votes: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The label where more than half of the votes are for it, else the commonest wrong vote."""
    right = votes == labels[:, None]
    tallies = np.zeros((len(votes), votes.max() - NO_ANSWER + 1), np.int64)
    np.add.at(tallies, (np.arange(len(votes))[:, None], votes - NO_ANSWER), ~right)
    commonest_wrong = tallies.argmax(1) + NO_ANSWER
    return np.where(right.mean(1) > 0.5, labels, commonest_wrong)
