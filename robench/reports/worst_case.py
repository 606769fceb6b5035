"""Ranking victims and defenses by their worst case per sample, for runs and leaderboards alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from robench.base.statistics import rate_of, shared_ranks
from robench.store.manifest import Mode

Bits = NDArray[np.bool_]

FIGURES = {
    "clean_accuracy": "clean",
    **{f"{mode}_accuracy": mode for mode in get_args(Mode)},
    "standard_accuracy": "standard",
    "worst_accuracy": "worst case",
    "certified_accuracy": "certified",
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one attack did to one pipeline. `attack` is empty unless it is a plugin's own name."""

    victim: str
    defense: str
    attack: str
    mode: str
    clean: Bits
    robust: Bits
    certified: Bits | None = None


@dataclass(eq=False)
class Standing:
    """One pipeline: for each of `FIGURES` that it has, the samples that it gets right."""

    victim: str
    defense: str
    right: dict[str, Bits]
    attacks: int
    unranked: str
    rank: int | None = None

    @property
    def worst(self) -> Bits:
        return self.right["worst_accuracy"]

    def row(self) -> dict[str, Any]:
        row: dict[str, Any] = {"victim": self.victim, "defense": self.defense, "rank": self.rank}
        for name in FIGURES:
            row |= rate_of(name, self.right.get(name, np.empty(0, bool)))
        return row | {"attacks": self.attacks, "unranked": self.unranked}


def standings(outcomes: Sequence[Outcome], ranking_attack: str, *, ranked: bool) -> list[Standing]:
    """A line for each pipeline. The outcomes share their samples, threat and seed."""
    by_pipeline = defaultdict(list)
    for outcome in outcomes:
        by_pipeline[outcome.victim, outcome.defense].append(outcome)
    return in_rank_order([_standing(own, ranking_attack, ranked) for own in by_pipeline.values()])


def in_rank_order(lines: Sequence[Standing]) -> list[Standing]:
    """Rank the lines that may be ranked, and put those first."""
    ordered = sorted(lines, key=lambda line: (bool(line.unranked), -int(line.worst.sum())))
    rivals = [line for line in ordered if not line.unranked]
    for line in ordered:
        line.rank = None
    for line, rank in zip(rivals, shared_ranks([line.worst for line in rivals]), strict=True):
        line.rank = rank
    return ordered


def _standing(own: Sequence[Outcome], ranking_attack: str, ranked: bool) -> Standing:
    standard = [each for each in own if (each.attack, each.mode) == (ranking_attack, "adaptive")]
    parts = {
        "clean_accuracy": [own[0].clean],
        **{
            f"{mode}_accuracy": [o.robust for o in own if o.mode == mode] for mode in get_args(Mode)
        },
        "standard_accuracy": [each.robust for each in standard],
        "worst_accuracy": [each.robust for each in own],
        "certified_accuracy": [each.certified for each in own if each.certified is not None],
    }
    right = {name: np.all(bits, axis=0) for name, bits in parts.items() if bits}
    unranked = "" if standard else f"no result of adaptive {ranking_attack}"
    if not ranked:
        unranked = "the threat is not ranked"
    return Standing(own[0].victim, own[0].defense, right, len(own), unranked)
