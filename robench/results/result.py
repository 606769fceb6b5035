"""The result of one attack on one model, whether it comes from a run or from a leaderboard."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import nan

import numpy as np
from numpy.typing import NDArray

from robench.base.about import Shown, Summary
from robench.base.statistics import rate_of
from robench.base.verdicts import Outcomes
from robench.results.table import Record, Tag
from robench.threats.threat import Threat

NAMES = ("dataset", "victim", "defense", "attack", "threat", "mode", "surrogate")

_OWN_COLUMNS = """
    dataset victim defense attack threat mode seed samples rank violations forward_passes
    backward_passes seconds ms_per_sample shuffle draws status reason dataset_size dataset_note
    fingerprint id class label clean_prediction prediction robust success violation
    surrogate target gradient flags robench_version run_date victim_frame dataset_frame
"""
RESERVED_COLUMNS = frozenset(_OWN_COLUMNS.split())
"""Names that no metric may have."""


def model_name(victim: str, defense: str) -> str:
    """A victim with its defense, as in `pointnet + sor`."""
    return victim if defense == "none" else f"{victim} + {defense}"


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric's value on each sample, which is NaN where it does not apply.

    `summary` and `shown` are as in `robench.about`.
    """

    summary: Summary
    shown: Shown
    values: NDArray[np.float64]

    def column(self, name: str) -> str:
        """The name of its summary, such as `median_l2`."""
        return name if self.summary == "rate" else f"{self.summary}_{name}"

    def summarized(self, name: str, success: NDArray[np.bool_]) -> Record:
        """A rate with its interval, the mean of all samples, or the median of the successes."""
        values = self.values[success] if self.summary == "median" else self.values
        values = values[~np.isnan(values)]
        if self.summary == "rate":
            return rate_of(name, values == 1)
        average = np.median if self.summary == "median" else np.mean
        value = float(average(values)) if len(values) else nan
        return {self.column(name): value if np.isfinite(value) else None}


@dataclass(frozen=True)
class Setting:
    """Results can be compared only if their settings are equal.

    `samples_key` is a hash of the data and the chosen samples. The fields after `draws_if_random`
    only describe those, for the reader.
    """

    samples_key: str
    threat: str
    seed: int
    draws_if_random: int
    dataset: str = field(compare=False)
    dataset_note: str = field(compare=False)
    dataset_size: int = field(compare=False)
    samples: int = field(compare=False)
    hand_picked: bool = field(default=False, compare=False)
    suite: str = field(default="", compare=False)

    @property
    def threat_model(self) -> Threat:
        return Threat.read(self.threat)

    @property
    def extent(self) -> str:
        """How much of the dataset is used, as in `100, a subset of 2,468`."""
        if self.samples >= self.dataset_size:
            return f"{self.samples:,}, all of them"
        subset = "hand-picked subset" if self.hand_picked else "subset"
        return f"{self.samples:,}, a {subset} of {self.dataset_size:,}"

    def record(self) -> Record:
        return {name: getattr(self, name) for name in ("dataset", "threat", "samples", "seed")}


@dataclass(frozen=True)
class Submission:
    """Where a leaderboard's result comes from.

    Attributes:
        name: Who submitted it.
        entry: The id of its entry.
        link: The entry's page.
        status: How far it has been verified.
        level: The same as a number, which is higher for a more thorough check.
        trusted: Whether it may change the value or the rank of another submission.
    """

    name: str
    entry: str
    link: str
    status: Tag
    level: int
    trusted: bool


@dataclass(frozen=True, eq=False)
class Result:
    """What one attack did to one victim behind one defense, sample by sample.

    Attributes:
        outcomes: Which samples are classified correctly. Empty if it is not `finished`.
        metrics: By name. They include the rates and the distances.
        load_classes: Returns the name of each sample's class. A run must read a file for that.
        registered_attack: The attack's label if that is known to be the registered attack which
            made the clouds, and otherwise empty. A Python object can be given any label.
        status: `ok`, `not applicable`, `failed` or `unfinished`.
        notes: Sentences on why it has no values, or on its violations.
        class_name: The class, if it is the part of a result that is about one class.
        options: For each kind of component, the values of its options as text.
        details: Further fields of its record, which differ between runs and leaderboards.
    """

    setting: Setting
    victim: str
    defense: str
    attack: str
    mode: str
    surrogate: str
    outcomes: Outcomes
    metrics: Mapping[str, Metric]
    load_classes: Callable[[], NDArray[np.str_]]
    registered_attack: str
    draws: int
    shuffle: bool
    forward_passes: float | None
    backward_passes: float | None
    robench_version: str
    flags: Sequence[str] = ()
    status: str = "ok"
    notes: Sequence[str] = ()
    class_name: str | None = None
    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    details: Record = field(default_factory=dict)
    submission: Submission | None = None

    @property
    def finished(self) -> bool:
        """Whether it has values. One whose status is `failed` has them if only a metric failed."""
        return len(self.outcomes.clean_correct) > 0

    @property
    def trusted(self) -> bool:
        return self.submission is None or self.submission.trusted

    @property
    def link(self) -> str:
        return self.submission.link if self.submission else ""

    @property
    def model(self) -> str:
        return model_name(self.victim, self.defense)

    @property
    def knowledge(self) -> str:
        """What the attacker knew: the mode, or the surrogate in transfer mode."""
        return f"from {self.surrogate}" if self.surrogate else self.mode

    @cached_property
    def names(self) -> dict[str, str]:
        own = vars(self) | {"dataset": self.setting.dataset, "threat": self.setting.threat}
        names = {name: own[name] for name in NAMES}
        return names if self.class_name is None else names | {"class": self.class_name}

    @cached_property
    def successes(self) -> int:
        return int(self.outcomes.success.sum())

    @cached_property
    def summary(self) -> Record:
        """The summary of each metric, or None where it has no value."""
        summary: Record = {}
        for name, metric in self.metrics.items():
            summary |= metric.summarized(name, self.outcomes.success)
        return summary

    @property
    def has_distances(self) -> bool:
        """Whether it holds the threat's measure. robench 0.3.0 did not store every distance."""
        return self.setting.threat_model.measure in self.metrics

    @cached_property
    def distances(self) -> NDArray[np.float64]:
        """Each cloud's distance in the threat's measure, or else its upper bound, the budget."""
        threat = self.setting.threat_model
        if self.has_distances:
            return self.metrics[threat.measure].values
        return np.full(len(self.outcomes.success), threat.limits.get(threat.measure, np.inf))

    def record(self, rank: int | None = None) -> Record:
        """All its names and values, as in `robench report --format json`."""
        return {
            **self.names,
            "samples": len(self.outcomes.success) or self.setting.samples,
            "rank": rank,
            **self.summary,
            "violations": int(self.outcomes.violations.sum()),
            "forward_passes": self.forward_passes,
            "backward_passes": self.backward_passes,
            "seed": self.setting.seed,
            "shuffle": self.shuffle,
            "draws": self.draws,
            "status": self.status,
            "dataset_size": self.setting.dataset_size,
            "dataset_note": self.setting.dataset_note,
            "robench_version": self.robench_version,
            **self.details,
            "flags": " ".join(self.flags),
        }
