"""The order of `auto`'s members. It is the same for every kind of change."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from robench import Clouds, toolkit
from robench_attacks.auto.contest import Contest, Entry
from robench_attacks.auto.field import Field, Search, either

_OPENING, _HEAT, _FINAL, _WANDER = 25, 10, 50, 40
_FIRST_RIVALS, _MOST_RIVALS = 10, 40
# The share of its clean margin that a sample must have lost to get the rest of the passes.
_NEAR = 0.6
_MOST_ROUNDS = 8


def hold(contest: Contest, search: Search) -> None:
    """Try everything briefly on every sample, and then at length on those that came near."""
    field, climb = contest.field, search.climb
    for style in range(search.style_count):
        contest.run(climb, _OPENING, style=style)
    if field.model.bare is not field.model:
        contest.run(partial(_unaware, search), _OPENING)
    contest.run(climb, _FINAL, contest.best)

    rivals = _rivals(contest)
    _race(contest, search, rivals[:_FIRST_RIVALS], finalists=2)
    if not field.model.is_random:
        contest.run(partial(_wander, search), _WANDER, contest.best)

    contest.standing &= contest.best.margins >= (1 - _NEAR) * field.aim.margin(contest.clean_logits)
    for style in range(search.style_count):
        contest.run(climb, _FINAL, contest.best, style=style)
    _race(contest, search, rivals[_FIRST_RIVALS:], finalists=2)
    for turn in range(_MOST_ROUNDS):
        style = turn % search.style_count
        rival = rivals[turn // 2] if turn // 2 < len(rivals) else -1
        fresh = contest.run(climb, _FINAL, style=style if turn % 2 else None, rival=rival)
        contest.run(climb, _FINAL // 2, fresh, style=fresh.styles, rival=rival)
        contest.run(climb, _FINAL, contest.best, style=style)
        if not field.model.is_random:
            contest.run(partial(_wander, search), _WANDER // 2, contest.best)


def _rivals(contest: Contest) -> list[Tensor]:
    """Each sample's wrong classes, the likeliest first; none if it has a target."""
    aim, logits = contest.field.aim, contest.clean_logits
    most = _MOST_RIVALS if aim.sign > 0 else 0
    return list(toolkit.likeliest_rivals(logits.nan_to_num(), aim.classes, most))


def _race(contest: Contest, search: Search, rivals: list[Tensor], finalists: int) -> None:
    """A short climb towards each rival, and a long one from those that got furthest."""
    styles, leaders = contest.best.styles, [contest.nothing] * min(finalists, len(rivals))
    for rival in rivals:
        entry = contest.run(search.climb, _HEAT, style=styles, rival=rival)
        for place, leader in enumerate(leaders):
            leaders[place], entry = _ordered(leader, entry)
    for leader in leaders:
        contest.run(search.climb, _FINAL, leader, style=styles, rival=leader.rivals)


def _ordered(first: Entry, second: Entry) -> tuple[Entry, Entry]:
    swap = second.margins > first.margins
    return first.improved_by(second, swap), second.improved_by(first, swap)


def _unaware(search: Search, field: Field, start: Clouds | None, passes: int) -> Clouds:
    """Climb on the bare victim, in case the gradient through the defense misleads."""
    return search.climb(replace(field, model=field.model.bare), start, passes)


def _wander(search: Search, field: Field, start: Clouds | None, passes: int) -> Clouds:
    """Keep each random change that raises the margin. It needs no gradient."""
    assert start is not None
    clouds, margins = start, field.margins(start)
    for _ in range(passes - 1):
        tried = search.mutate(field, clouds)
        found = field.margins(tried)
        clouds, margins = either(found > margins, tried, clouds), margins.maximum(found)
    return clouds
