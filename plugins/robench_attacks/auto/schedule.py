"""The order in which `auto` runs its members. It is the same for every kind of change."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from robench import Clouds, toolkit
from robench_attacks.auto.ensemble import Candidate, Ensemble
from robench_attacks.auto.problem import NO_TARGET, Problem, Search, where

_FIRST_STEPS, _LONG_STEPS, _STEPS_PER_TARGET, _RANDOM_SEARCH_STEPS = 25, 50, 10, 40
_FIRST_TARGETS, _MAX_TARGETS = 10, 40
# The target classes that get a long run after the short ones.
_BEST_TARGETS = 2
# A sample gets the second stage only if it has lost this fraction of its clean margin.
_MIN_MARGIN_LOST = 0.6
_RESTARTS = 8


def run_schedule(ensemble: Ensemble, search: Search) -> None:
    """Run every member briefly on every sample, and then for longer on those nearly fooled."""
    problem, ascend = ensemble.problem, search.ascend
    for variant in range(search.variant_count):
        ensemble.run(ascend, _FIRST_STEPS, variant=variant)
    if problem.model.bare is not problem.model:
        ensemble.run(partial(_ascend_without_defense, search), _FIRST_STEPS)
    ensemble.run(ascend, _LONG_STEPS, ensemble.best)

    targets = _target_classes(ensemble)
    _try_targets(ensemble, search, targets[:_FIRST_TARGETS])
    if not problem.model.is_random:
        ensemble.run(partial(_random_search, search), _RANDOM_SEARCH_STEPS, ensemble.best)

    clean_margins = problem.aim.margin(ensemble.clean_logits)
    ensemble.active &= ensemble.best.margins >= (1 - _MIN_MARGIN_LOST) * clean_margins
    for variant in range(search.variant_count):
        ensemble.run(ascend, _LONG_STEPS, ensemble.best, variant=variant)
    _try_targets(ensemble, search, targets[_FIRST_TARGETS:])
    for restart in range(_RESTARTS):
        variant = restart % search.variant_count
        target = targets[restart // 2] if restart // 2 < len(targets) else NO_TARGET
        own = variant if restart % 2 else None
        fresh = ensemble.run(ascend, _LONG_STEPS, variant=own, target=target)
        ensemble.run(ascend, _LONG_STEPS // 2, fresh, variant=fresh.variants, target=target)
        ensemble.run(ascend, _LONG_STEPS, ensemble.best, variant=variant)
        if not problem.model.is_random:
            ensemble.run(partial(_random_search, search), _RANDOM_SEARCH_STEPS // 2, ensemble.best)


def _target_classes(ensemble: Ensemble) -> list[Tensor]:
    """Each sample's wrong classes, the most likely first. A targeted threat needs none."""
    aim, logits = ensemble.problem.aim, ensemble.clean_logits
    count = _MAX_TARGETS if aim.sign > 0 else 0
    return list(toolkit.top_wrong_classes(logits.nan_to_num(), aim.classes, count))


def _try_targets(ensemble: Ensemble, search: Search, targets: list[Tensor]) -> None:
    """Take a few steps towards each target class, and continue from the best results."""
    variants, best = ensemble.best.variants, [ensemble.empty] * min(_BEST_TARGETS, len(targets))
    for target in targets:
        candidate = ensemble.run(search.ascend, _STEPS_PER_TARGET, variant=variants, target=target)
        for rank, other in enumerate(best):
            best[rank], candidate = _better_and_worse(other, candidate)
    for start in best:
        ensemble.run(search.ascend, _LONG_STEPS, start, variant=variants, target=start.targets)


def _better_and_worse(first: Candidate, second: Candidate) -> tuple[Candidate, Candidate]:
    swap = second.margins > first.margins
    return first.replaced_by(second, swap), second.replaced_by(first, swap)


def _ascend_without_defense(
    search: Search, problem: Problem, start: Clouds | None, passes: int
) -> Clouds:
    """Attack the victim alone, in case the gradient through the defense is misleading."""
    return search.ascend(replace(problem, model=problem.model.bare), start, passes)


def _random_search(search: Search, problem: Problem, start: Clouds | None, passes: int) -> Clouds:
    """Keep each random change that raises the margin. This needs no gradient."""
    assert start is not None
    clouds, margins = start, problem.margins(start)
    for _ in range(passes - 1):
        tried = search.mutate(problem, clouds)
        found = problem.margins(tried)
        clouds, margins = where(found > margins, tried, clouds), margins.maximum(found)
    return clouds
