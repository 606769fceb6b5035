"""Corruption errors: each attack's error over its severity levels, relative to a baseline's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError
from robench.base.statistics import LEVEL
from robench.results.picking import pick
from robench.results.result import Result
from robench.results.result_set import ResultSet
from robench.results.table import Column, Row, Table, Value
from robench.results.views import view

_RESAMPLES = 2000


@dataclass(frozen=True)
class _Errors:
    """One model's errors on each sample: clean `[S]`, and averaged over the levels `[S, K]`."""

    clean: NDArray
    corrupted: NDArray

    def relative_to(self, base: "_Errors", weights: NDArray) -> list[NDArray]:
        """CE and relative CE of each corruption, under each weighting of the samples."""
        own, bases = (weights @ each.corrupted for each in (self, base))
        clean, base_clean = ((weights @ each.clean)[..., None] for each in (self, base))
        with np.errstate(divide="ignore", invalid="ignore"):
            return [own / bases, (own - clean) / (bases - base_clean)]


@view(per_setting=False)
def table(results: ResultSet, mce: str) -> Iterator[Table]:
    """A table for each setting and mode that has the baseline victim `mce`."""
    baselines = pick(results.shown, "victim", [mce])
    if len(labels := dict.fromkeys(each.victim for each in baselines)) > 1:
        raise RobenchError(f"--mce {mce} could be {' or '.join(labels)}; name one")
    for place in dict.fromkeys((each.setting, each.mode) for each in baselines):
        group = [each for each in results.shown if (each.setting, each.mode) == place]
        yield _table(group, next(each for each in group if each in baselines))


def _table(results: Sequence[Result], baseline: Result) -> Table:
    by_model: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    for each in results:
        if each.surrogate:
            raise RobenchError("--mce is for results that were made without a surrogate")
        by_model[each.victim, each.defense][each.attack] = each
    levels = defaultdict(list)
    for label in by_model[baseline.victim, baseline.defense]:
        levels[label.partition(":")[0]].append(label)
    errors = {model: _errors(model, own, levels) for model, own in by_model.items()}
    count, base = baseline.setting.samples, errors[baseline.victim, baseline.defense]
    resamples = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    records, rows = [], []
    for (victim, defense), own in errors.items():
        ratios, relative = own.relative_to(base, np.ones(count))
        means = own.relative_to(base, resamples)[0].mean(1)
        low, high = np.quantile(
            np.where(np.isnan(means), np.inf, means), [LEVEL / 2, 1 - LEVEL / 2], method="nearest"
        )
        values = {"mce": ratios.mean(), "mce_low": low, "mce_high": high, "rmce": relative.mean()}
        values |= {f"ce_{name}": ratio for name, ratio in zip(levels, ratios, strict=True)}
        values["clean_accuracy"] = accuracy = 1 - own.clean.mean()
        record = baseline.setting.record() | {"victim": victim, "defense": defense}
        record["mode"] = baseline.mode
        records.append(record | {n: float(v) if isfinite(v) else None for n, v in values.items()})
        shown = [Value(f"{accuracy:.1%}", number=accuracy), _ratio(ratios.mean(), (low, high))]
        rows.append(Row((victim, defense), [*shown, *map(_ratio, (relative.mean(), *ratios))]))
    legend = [
        "CE is the error under an attack, over all its levels, divided by that of "
        f"{baseline.model}; lower is better. mCE is their mean, with a 95% bootstrap interval. "
        "RmCE subtracts the clean error from both first.",
    ]
    if any(None in record.values() for record in records):
        legend.append("?: the baseline makes no error to divide by; take more samples.")
    headings = ["clean accuracy", "mCE", "RmCE", *_without_common_prefix(list(levels))]
    return Table(
        ["victim", "defense"],
        list(map(Column, headings)),
        rows,
        title="Corruption errors",
        facts=ResultSet(results).facts | {"Mode": baseline.mode},
        legend=legend,
        records=records,
    )


def _errors(
    model: tuple[str, str], results: dict[str, Result], levels: dict[str, list[str]]
) -> _Errors:
    for label in (label for labels in levels.values() for label in labels):
        if label not in results or not results[label].finished:
            raise RobenchError(f"--mce needs a result of {label} on {' behind '.join(model)}")
    wrong = [
        np.mean([~results[label].outcomes.attacked_correct for label in labels], axis=0)
        for labels in levels.values()
    ]
    any_result = results[next(iter(levels.values()))[0]]
    return _Errors(1.0 - any_result.outcomes.clean_correct, np.stack(wrong, axis=1))


def _ratio(value: float, interval: tuple[float, float] | None = None) -> Value:
    ends = (_ratio(interval[0]).text, _ratio(interval[1]).text) if interval else None
    return Value(f"{value:.2f}", ends, value) if isfinite(value) else Value("?", ends)


def _without_common_prefix(names: list[str]) -> list[str]:
    prefixes, _, rests = zip(*(name.partition("-") for name in names), strict=True)
    shared = len(set(prefixes)) == 1 < len(names) and all(rests)
    return [name.replace("-", " ") for name in (rests if shared else names)]
