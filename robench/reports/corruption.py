"""Corruption errors: each attack's error over its variants, relative to a baseline victim's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError
from robench.base.statistics import LEVEL
from robench.reports.boards import Board, Figure, Line
from robench.reports.captions import head_of
from robench.reports.picking import pick
from robench.reports.rows import Cell, Row

_RESAMPLES = 2000


@dataclass(frozen=True)
class _Errors:
    """One pipeline's errors on each sample: clean `[S]`, and over each kind's levels `[S, K]`."""

    clean: NDArray
    corrupted: NDArray

    def relative_to(self, base: "_Errors", weights: NDArray) -> list[NDArray]:
        """CE and relative CE of each kind, under each weighting of the samples."""
        own, bases = (weights @ each.corrupted for each in (self, base))
        clean, base_clean = ((weights @ each.clean)[..., None] for each in (self, base))
        with np.errstate(divide="ignore", invalid="ignore"):
            return [own / bases, (own - clean) / (bases - base_clean)]


def corruption_errors(cells: Sequence[Cell], baseline: str) -> list[tuple[list[Row], Board]]:
    """For each setting that has the baseline victim, its rows and their table."""
    bases = pick(cells, "victim", [baseline])
    if len(labels := dict.fromkeys(cell.record.victim for cell in bases)) > 1:
        raise RobenchError(f"--mce {baseline} could be {' or '.join(labels)}; name one")
    firsts = {tuple(cell.setting.values()): cell for cell in reversed(bases)}
    return [
        _table([cell for cell in cells if cell.setting == first.setting], first)
        for first in reversed(firsts.values())
    ]


def _pipeline(cell: Cell) -> tuple[str, str]:
    return cell.record.victim, cell.record.defense


def _table(cells: Sequence[Cell], baseline: Cell) -> tuple[list[Row], Board]:
    found: dict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        if cell.record.surrogate or "class" in cell.names:
            raise RobenchError("--mce is for whole cells that were made without a surrogate")
        found[_pipeline(cell)][cell.record.attack] = cell
    kinds = defaultdict(list)
    for label in found[_pipeline(baseline)]:
        kinds[label.partition(":")[0]].append(label)
    errors = {pipeline: _errors(pipeline, own, kinds) for pipeline, own in found.items()}
    count, base = baseline.size, errors[_pipeline(baseline)]
    resamples = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    rows, lines = [], []
    for (victim, defense), own in errors.items():
        each, relative = own.relative_to(base, np.ones(count))
        means = own.relative_to(base, resamples)[0].mean(1)
        low, high = np.quantile(
            np.where(np.isnan(means), np.inf, means), [LEVEL / 2, 1 - LEVEL / 2], method="nearest"
        )
        figures = {"mce": each.mean(), "mce_low": low, "mce_high": high, "rmce": relative.mean()}
        figures |= {f"ce_{kind}": value for kind, value in zip(kinds, each, strict=True)}
        figures["clean_accuracy"] = 1 - own.clean.mean()
        names = baseline.names | {"victim": victim, "defense": defense, "samples": count}
        del names["attack"], names["surrogate"]
        rows.append(names | {n: float(v) if isfinite(v) else None for n, v in figures.items()})
        shown = [
            Figure(f"{figures['clean_accuracy']:.1%}"),
            Figure(_ratio(each.mean()), f"{_ratio(low)}-{_ratio(high)}"),
            *(Figure(_ratio(value)) for value in (relative.mean(), *each)),
        ]
        lines.append(Line((victim, defense), shown))
    notes = [
        "CE is the error under an attack, over all its levels, divided by that of "
        f"{' behind '.join(_pipeline(baseline))}; lower is better. mCE is their mean, with a 95% "
        "bootstrap interval. RmCE takes the clean error off both first.",
    ]
    if any("?" in figure.text + figure.interval for line in lines for figure in line.figures):
        notes.append("?: the baseline makes no error to divide by; take more samples.")
    headings = ["clean accuracy", "mCE", "RmCE", *_without_common_start(list(kinds))]
    return rows, Board(head_of(baseline), ["victim", "defense"], headings, lines, notes, titled=1)


def _errors(
    pipeline: tuple[str, str], cells: dict[str, Cell], kinds: dict[str, list[str]]
) -> _Errors:
    for label in (label for labels in kinds.values() for label in labels):
        if label not in cells or not cells[label].columns:
            raise RobenchError(f"--mce needs a result of {label} on {' behind '.join(pipeline)}")
    wrong = [
        np.mean([~cells[label].verdicts.attacked_right for label in labels], axis=0)
        for labels in kinds.values()
    ]
    any_cell = cells[next(iter(kinds.values()))[0]]
    return _Errors(1.0 - any_cell.verdicts.clean_right, np.stack(wrong, axis=1))


def _ratio(value: float) -> str:
    return f"{value:.2f}" if isfinite(value) else "?"


def _without_common_start(names: list[str]) -> list[str]:
    starts, _, rests = zip(*(name.partition("-") for name in names), strict=True)
    shared = len(set(starts)) == 1 < len(names) and all(rests)
    return [name.replace("-", " ") for name in (rests if shared else names)]
