"""An entry: one attack on one victim and defense, with a verdict for each sample."""

import json
import re
import shlex
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from robench.base.about import Shown, Summary
from robench.base.errors import RobenchError
from robench.base.verdicts import Outcomes
from robench.leaderboard.migration import migrated
from robench.results.result import RESERVED_COLUMNS, Metric, Setting
from robench.store.blocks import key_of
from robench.store.manifest import Mode, Part
from robench.threats.threat import Threat

FORMAT = 2
LARGEST_ENTRY = 4 << 20
LARGEST_EVIDENCE = 1 << 30
MOST_SAMPLES = 20_000

# These follow from an entry's verdicts and distances, so `metrics` does not repeat them.
STANDARD_METRICS = (
    *("clean_accuracy", "robust_accuracy", "success_rate", "error_rate", "certified_accuracy"),
    "l2",
)

_NOT_STORED_BY_0_3_0 = {"shift", "total_shift"}

Name = Annotated[str, StringConstraints(min_length=1, max_length=120)]
Label = Annotated[str, StringConstraints(min_length=1, max_length=500)]
Text = Annotated[str, StringConstraints(max_length=500)]
Word = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]{0,59}$")]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Bit = Annotated[int, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Size = Annotated[float, Field(ge=0, le=1e100)]
Draws = Annotated[int, Field(ge=1, le=1000)]


class _Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class SuiteClaim(_Strict):
    """The registry's suite whose data, threat, seed and draws the entry has."""

    name: Word
    whole: bool
    """Whether it has all of the suite's samples, and not only the first ones."""


class Evidence(_Strict):
    """The file `SHA256.safetensors`, which holds the attacked clouds."""

    sha256: Sha256
    bytes: Annotated[int, Field(ge=0, le=LARGEST_EVIDENCE)]
    url: Text = ""
    """Where people can get it. robench never fetches it."""


class StoredMetric(_Strict):
    """A further metric, as the submitter measured it. `robench.about` explains the two settings."""

    summary: Summary
    shown: Shown
    values: list[Annotated[float, Field(ge=-1e100, le=1e100)] | None]
    """Null where it does not apply to a sample."""


class SampleVerdicts(_Strict):
    """Each list has one value for each sample."""

    ids: Annotated[list[Label], Field(min_length=1, max_length=MOST_SAMPLES)]
    labels: list[Count]
    """Indices into `classes`."""
    clean_right: list[Bit]
    attacked_right: list[Bit]
    violation: list[Bit]
    on_target: list[Bit] | None = None
    """Under a targeted threat: correct when clean, and on the target when attacked."""
    certified: list[Bit] | None = None
    distances: Annotated[dict[Word, list[Size]], Field(max_length=2)]
    """`l2`, and the distance or count that the threat limits. Entries made by robench 0.3.0 lack
    `shift` and `total_shift`."""
    metrics: Annotated[dict[Name, StoredMetric], Field(max_length=50)] = {}
    """From format 2 on, the run's other metrics, such as those of plugins."""


class Entry(_Strict):
    """One attack on one victim and defense, under one threat. Names are as in a report's rows."""

    robench_format: Literal[1, 2]
    name: Name
    """Who or what submitted it."""
    paper: Text = ""
    code: Text = ""
    date: Annotated[str, StringConstraints(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")]
    victim: Label
    defense: Label
    attack: Label
    threat: Label
    mode: Mode
    surrogate: Text = ""
    custom: list[Part] = []
    """The components that need more than their label: a file, or a Python object."""
    weights: Sha256
    """Of the victim's tensors."""
    weights_with_code: bool = False
    """The victim was not available, so `weights` is the run's hash of its tensors and code."""
    defense_weights: Sha256 | None = None
    dataset: Label
    dataset_spec: Text = ""
    """The registered name and options that give the data, if there are such."""
    dataset_note: Text = ""
    dataset_size: Count
    fingerprint: Sha256
    """Of the whole dataset."""
    samples: Count
    selection: Literal["limit", "ids"]
    """`limit` if the samples are those of `--limit`."""
    suite: SuiteClaim | None = None
    seed: Annotated[int, Field(ge=-(2**64), le=2**64)]
    draws_if_random: Draws
    draws: Draws
    shuffle: bool
    rates: Annotated[dict[Word, float | None], Field(max_length=30)]
    """The rates and their intervals, `violations` and `median_l2`; all follow from `verdicts`."""
    forward_passes: Size
    backward_passes: Size
    seconds: Size
    flags: Annotated[list[Word], Field(max_length=20)] = []
    device: Text = ""
    versions: Annotated[dict[Word, Text], Field(max_length=20)] = {}
    evidence: Evidence
    classes: Annotated[list[Text], Field(max_length=MOST_SAMPLES)]
    verdicts: SampleVerdicts

    @field_validator("threat")
    @classmethod
    def _is_a_threat(cls, threat: str) -> str:
        try:
            canonical = str(Threat.read(threat))
        except RobenchError as error:
            raise ValueError(str(error).removeprefix("threat: ")) from None
        # Another spelling of the same threat would get a board of its own.
        if canonical != threat:
            raise ValueError(f"write it as '{canonical}'")
        return threat

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        verdicts = self.verdicts
        lists = {name: each for name, each in verdicts if isinstance(each, list)}
        metrics = {name: metric.values for name, metric in verdicts.metrics.items()}
        for name, values in (*lists.items(), *verdicts.distances.items(), *metrics.items()):
            if len(values) != self.samples:
                raise ValueError(
                    f"samples is {self.samples}, but its verdicts have {len(values)} of {name}"
                )
        if len(set(verdicts.ids)) < self.samples:
            raise ValueError("a sample is in its verdicts twice")
        if self.classes and max(verdicts.labels) >= len(self.classes):
            raise ValueError(f"the label {max(verdicts.labels)} is not among its classes")
        wanted = {"l2", self.measure}
        if verdicts.distances.keys() not in (wanted, wanted - _NOT_STORED_BY_0_3_0):
            raise ValueError(f"its distances must be {' and '.join(sorted(wanted))}")
        if (verdicts.on_target is not None) != self.threat_model.targeted:
            raise ValueError("on_target belongs to a targeted threat, and only there")
        if bool(self.surrogate) != (self.mode == "transfer"):
            raise ValueError("a surrogate belongs to transfer mode, and only there")
        if self.draws not in (1, self.draws_if_random):
            raise ValueError("draws must be 1 or draws_if_random")
        return self

    @model_validator(mode="after")
    def _metrics_replace_no_checked_value(self) -> Self:
        if self.verdicts.metrics and self.robench_format < 2:
            raise ValueError("metrics need format 2")
        checked = {*STANDARD_METRICS, self.measure}
        columns = {*RESERVED_COLUMNS, "median_l2", f"median_{self.measure}"}
        columns |= {name + end for name in checked for end in ("", "_low", "_high")}
        for name, metric in self.verdicts.metrics.items():
            if name in checked or (metric.summary == "rate" and name in columns):
                raise ValueError(f"a metric cannot be called '{name}': a column has that name")
        return self

    @model_validator(mode="after")
    def _with_current_names(self) -> Self:
        for field, value in migrated(dict(self)).items():
            setattr(self, field, value)
        return self

    @classmethod
    def parse(cls, content: bytes) -> "Entry":
        try:
            return cls.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            raise RobenchError(explained(error)) from None

    def text(self) -> str:
        """JSON with each list on one line, so that a reviewer sees the rest at a glance."""
        text = json.dumps(self.model_dump(), indent=1, ensure_ascii=False)
        return re.sub(r"\[\n.*?\n *\]", _on_one_line, text, flags=re.S) + "\n"

    @cached_property
    def setting_key(self) -> str:
        """Entries are compared only if this is the same."""
        samples = self.fingerprint, self.verdicts.ids, self.verdicts.labels
        return key_of(*samples, self.threat, self.seed, self.draws_if_random)

    @cached_property
    def id(self) -> str:
        """A later submission with the same id replaces this one."""
        cell = self.victim, self.defense, self.attack, self.mode, self.surrogate
        return key_of(self.name, self.setting_key, *cell)[:12]

    @property
    def threat_model(self) -> Threat:
        return Threat.read(self.threat)

    @property
    def measure(self) -> str:
        return self.threat_model.measure

    @property
    def setting(self) -> Setting:
        suite = self.suite
        return Setting(
            key_of(self.fingerprint, self.ids, self.verdicts.labels),
            threat=self.threat,
            seed=self.seed,
            draws_if_random=self.draws_if_random,
            dataset=self.dataset,
            dataset_note=self.dataset_note,
            dataset_size=self.dataset_size,
            samples=self.samples,
            hand_picked=self.selection == "ids",
            suite=suite.name + ("" if suite.whole else ", a subset") if suite else "",
        )

    @cached_property
    def outcomes(self) -> Outcomes:
        each = self.verdicts
        required = np.array([each.clean_right, each.attacked_right, each.violation], bool)
        optional = (
            None if b is None else np.array(b, bool) for b in (each.on_target, each.certified)
        )
        return Outcomes(*required, *optional)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The rates, the distances and the further metrics, on each sample."""
        metrics = {
            name: Metric("rate", "unbounded" if name == "error_rate" else "always", values)
            for name, values in self.outcomes.rates().items()
        }
        for name, values in self.verdicts.distances.items():
            metrics[name] = Metric("median", "always", np.array(values))
        for name, stored in self.verdicts.metrics.items():
            metrics[name] = Metric(stored.summary, stored.shown, np.array(stored.values, float))
        return metrics

    def class_names(self) -> NDArray[np.str_]:
        """The name of each sample's class."""
        labels = np.array(self.verdicts.labels)
        return np.array(self.classes)[labels] if self.classes else labels.astype(str)

    def true_rates(self) -> dict[str, float | None]:
        """What `rates` must hold, given its verdicts."""
        rates: dict[str, float | None] = {"violations": float(sum(self.verdicts.violation))}
        for name in STANDARD_METRICS:
            if name in self.metrics:
                rates |= self.metrics[name].summarized(name, self.outcomes.success)
        return rates

    def command(self) -> str:
        """The command that makes it again."""
        words = ["robench", "run", "-d", self.dataset_spec or "PATH_TO_DATA"]
        by_limit = self.selection == "limit"
        words += ["--limit", str(self.samples)] if by_limit else ["--ids", ",".join(self.ids)]
        words += ["-v", self.victim, "-f", self.defense, "-a", self.attack, "-t", self.threat]
        words += ["--adaptive"] * (self.mode == "adaptive")
        words += ["--surrogate", self.surrogate] * bool(self.surrogate)
        return shlex.join([*words, "--seed", str(self.seed), "--draws", str(self.draws_if_random)])

    @property
    def ids(self) -> list[str]:
        return self.verdicts.ids


def _on_one_line(found: re.Match[str]) -> str:
    return json.dumps(json.loads(found[0]), separators=(",", ":"), ensure_ascii=False)


def explained(error: ValidationError) -> str:
    """The first problem, or else the format if it is newer, since that would explain the others."""
    problems = error.errors(include_url=False)
    for problem in problems:
        if problem["loc"] == ("robench_format",):
            if isinstance(found := problem["input"], int) and found > FORMAT:
                return f"it has format {found}, but this robench reads up to {FORMAT}; upgrade"
            return "it is not a robench entry: it has no valid robench_format"
    where = ".".join(map(str, problems[0]["loc"]))[:80]
    if problems[0]["type"] == "extra_forbidden":
        return f"an entry has no field '{where}'"
    return f"{where}: {problems[0]['msg'].removeprefix('Value error, ')}".removeprefix(": ")


def json_schema() -> str:
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schema: dict[str, Any] = draft | Entry.model_json_schema()
    return json.dumps(schema, indent=1) + "\n"
