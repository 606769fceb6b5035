"""Ranking attacks by their success, and models by their worst case on each sample."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import get_args

import numpy as np

from robench.base.statistics import shared_ranks
from robench.base.verdicts import Bits
from robench.results.result import Result
from robench.store.manifest import Mode

ACCURACIES = {
    "clean_accuracy": "clean",
    **{f"{mode}_accuracy": mode for mode in get_args(Mode)},
    "standard_accuracy": "standard",
    "worst_accuracy": "worst case",
    "certified_accuracy": "certified",
}
"""A model's accuracies, with their headings."""


def attack_ranks(results: Iterable[Result]) -> dict[Result, int]:
    """Each attack's rank among those on the same model, in the same setting and mode."""
    groups = defaultdict(list)
    for each in results:
        if each.finished and each.trusted and each.setting.threat_model.ranked:
            model = each.victim, each.defense
            groups[each.setting, model, each.mode, each.surrogate, each.class_name].append(each)
    ranks: dict[Result, int] = {}
    for group in groups.values():
        ranks |= zip(group, shared_ranks([each.outcomes.success for each in group]), strict=True)
    return ranks


def counted(results: Sequence[Result]) -> list[Result]:
    """The trusted results. If there are none then all, since they can lower no trusted value."""
    return [each for each in results if each.trusted] or list(results)


class ModelResults:
    """All finished results on one victim and defense, in one setting.

    Attributes:
        counted: The results from which its accuracies are computed.
        standard: Those of the ranking attack in adaptive mode, which a rank requires.
    """

    def __init__(self, results: Sequence[Result], ranking_attack: str) -> None:
        first = results[0]
        self.victim, self.defense, self.name = first.victim, first.defense, first.model
        self.results, self.counted = results, counted(results)
        self.standard = [
            each
            for each in self.counted
            if (each.registered_attack, each.mode) == (ranking_attack, "adaptive")
        ]
        self.rank: int | None = None
        self._ranking_attack = ranking_attack

    @cached_property
    def correct(self) -> dict[str, Bits]:
        """For each of `ACCURACIES` that it has, the samples that count as correct."""
        outcomes = [each.outcomes for each in self.counted]
        parts = {
            "clean_accuracy": [outcomes[0].clean_correct],
            "standard_accuracy": [each.outcomes.robust for each in self.standard],
            "worst_accuracy": [each.robust for each in outcomes],
            "certified_accuracy": [o.certified for o in outcomes if o.certified is not None],
        }
        for each in self.counted:
            parts.setdefault(f"{each.mode}_accuracy", []).append(each.outcomes.robust)
        return {name: np.all(bits, axis=0) for name, bits in parts.items() if bits}

    @property
    def worst_case(self) -> Bits:
        """The samples that withstand every attack."""
        return self.correct["worst_accuracy"]

    @cached_property
    def strongest(self) -> Result:
        """The result that leaves the fewest samples robust."""
        return min(self.counted, key=lambda each: int(each.outcomes.robust.sum()))

    @cached_property
    def unranked(self) -> str:
        """Why it has no rank, or empty if it has one."""
        if not self.results[0].setting.threat_model.ranked:
            return "the threat is not ranked"
        if self.standard:
            return ""
        wanted = self._ranking_attack, "adaptive"
        if any(each.submission and (each.attack, each.mode) == wanted for each in self.results):
            return f"the maintainer has not run its adaptive {self._ranking_attack} again"
        return f"no result of adaptive {self._ranking_attack}"


def ranked_models(results: Iterable[Result], ranking_attack: str) -> list[ModelResults]:
    """The models of one setting, the most robust first, and the unranked ones after the others."""
    groups = defaultdict(list)
    for each in results:
        groups[each.victim, each.defense].append(each)
    models = [ModelResults(group, ranking_attack) for group in groups.values()]
    models.sort(key=lambda model: (bool(model.unranked), -int(model.worst_case.sum())))
    ranked = [model for model in models if not model.unranked]
    for model, rank in zip(ranked, shared_ranks([m.worst_case for m in ranked]), strict=True):
        model.rank = rank
    return models
