"""The checks of each kind. Each raises `CheckFailedError`, or `NotCheckedError` to be skipped."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from robench.base.data import Dataset
from robench.base.errors import RobenchError, did_you_mean
from robench.base.plugins import Plugins
from robench.base.specs import parse_spec
from robench.components.catalog import KINDS, Catalog, read_dataset
from robench.components.component import Kind
from robench.plugin_dev.toys import degenerate_dataset, toy_dataset
from robench.plugin_dev.trials import (
    THREATS,
    CheckFailedError,
    NotCheckedError,
    Outputs,
    Trial,
    failing_on_error,
    run_quietly,
)
from robench.tensors.isolation import generators_state
from robench.tensors.networks import logits_of

Check = Callable[[Trial], None]

# Sizes as after SOR and after adding points. They are primes, so that no tile size divides them.
_OTHER_SIZES = (907, 1153)
_LARGE_BUDGETS = ("linf=0.3", "added=32", "dropped=32", "unbounded")
_FEW_POINTS = 8
# Rounding changes an attack's result with the batch size, but far less than another seed does.
_BATCH_TOLERANCE = 1e-2
_FRAME_TOLERANCE = 0.15
_USE_DRAWS = "take random numbers only from the draws that it is given"


def trial_of(wanted: Any, kind: str | None = None) -> Trial:
    """A component, by name or as an object. A name that only one kind has needs no kind."""
    catalog = Catalog(Plugins())
    if kind is None:
        name = parse_spec(wanted)[0]
        known = {each: {component.name for component in catalog.all(each)} for each in KINDS}
        kinds = [each for each in KINDS if name in known[each]]
        if not kinds:
            hint = did_you_mean(name, set().union(*known.values()))
            raise RobenchError(
                f"nothing is called '{name}' {hint}; install its plugin, or for the file of a "
                "model or a dataset, give --kind"
            )
        if len(kinds) > 1:
            raise RobenchError(f"'{name}' is among the {'s and the '.join(kinds)}s; give --kind")
        kind = kinds[0]
    return Trial(catalog.resolve(cast(Kind, kind), wanted), wanted)


def _keeps_budget(trial: Trial) -> None:
    results, log = run_quietly(attacks=[trial.wanted], threats=THREATS)
    samples, applicable = results.samples(), (results.table().status != "not applicable").sum()
    if not applicable:
        raise NotCheckedError("it is not applicable under any bounded threat that is tried")
    # Not the failures, which may be those of somebody else's metric.
    if len(samples) < applicable * len(toy_dataset()):
        raise CheckFailedError(log)
    broken = samples[samples.violation != ""].drop_duplicates("threat")
    if len(broken):
        lines = [f"under {row.threat}: {row.violation}" for row in broken.itertuples()]
        advice = (
            "end with threat.project, keep model.passes within threat.queries, and declare where "
            "it works: about(changes=, refuses=)"
        )
        raise CheckFailedError("\n".join([*lines, advice]))


def _uses_target(trial: Trial) -> None:
    facts = trial.subject.about
    if not facts.targeted or facts.access == "none":
        raise NotCheckedError("it does not declare that it aims at targets by asking the model")
    free, aimed = (
        trial.outputs(toy_dataset(), threats=[text + aim for text in _LARGE_BUDGETS])
        for aim in ("", ",targeted")
    )
    if not _first_difference(free, aimed):
        raise CheckFailedError("it does the same with a target as without; use toolkit.Aim")


def _gives_values(trial: Trial) -> None:
    _check_values(trial, trial.default_outputs)


def _is_reproducible(trial: Trial) -> None:
    if sample := _first_difference(trial.default_outputs, trial.outputs(toy_dataset())):
        advice = f"keep nothing from call to call, and {_USE_DRAWS}"
        raise CheckFailedError(f"two runs with one seed differ on sample {sample}; {advice}")


def _ignores_batch(trial: Trial) -> None:
    data = toy_dataset()
    if trial.kind == "victim" and _draws_at_random(trial, data):
        raise NotCheckedError("it draws random numbers, so the referee judges it by several draws")
    alone = trial.outputs(data, batch_size=1)
    # An attack or a defense is measured by how much it changes, not by the size of the cloud.
    origins = dict(zip(data.ids, torch.from_numpy(data.points), strict=True))
    if sample := _first_difference(trial.default_outputs, alone, _BATCH_TOLERANCE, origins):
        advice = f"take no statistic over the batch, and {_USE_DRAWS}"
        raise CheckFailedError(f"sample {sample} differs alone and in a batch; {advice}")


def _leaves_input_unchanged(trial: Trial) -> None:
    if modified := trial.default_outputs.modified:
        raise CheckFailedError(f"it wrote to {modified[0]} that it was given; clone them first")


def _takes_any_size(trial: Trial) -> None:
    for size in _OTHER_SIZES:
        _check_clouds(trial, toy_dataset(size), f"clouds of {size} points")


def _ignores_padding(trial: Trial) -> None:
    if sample := _first_difference(
        trial.default_outputs, trial.outputs(toy_dataset(), padding=1.0)
    ):
        raise CheckFailedError(f"sample {sample} depends on rows that its mask leaves out")


def _takes_degenerate_clouds(trial: Trial) -> None:
    _check_clouds(trial, degenerate_dataset(), "a single spot, a line and a plane (samples 0 to 2)")
    _check_clouds(trial, toy_dataset(_FEW_POINTS), f"clouds of {_FEW_POINTS} points")


def _has_gradient(trial: Trial) -> None:
    points = torch.from_numpy(toy_dataset().points).requires_grad_()
    with torch.enable_grad():
        logits = logits_of(trial.network(points.clone()), len(points))
        if logits.requires_grad:
            (logits[:, 0] - logits[:, 1]).sum().backward()
    if points.grad is None or not points.grad.any() or not points.grad.isfinite().all():
        raise CheckFailedError(
            "its gradient with respect to the points is missing, zero or not finite, so it "
            "would only seem robust"
        )


def _loads_the_same_data(trial: Trial) -> None:
    if read_dataset(trial.subject).fingerprint != read_dataset(trial.subject).fingerprint:
        raise CheckFailedError("two loads differ; seed its sampling, and sort its files")


def _is_normalised(trial: Trial) -> None:
    data = read_dataset(trial.subject)
    offsets = np.linalg.norm(data.points.mean(1), axis=1)
    radii = np.linalg.norm(data.points, axis=2).max(1)
    errors = np.maximum(offsets, np.abs(radii - 1))
    if errors[worst := int(errors.argmax())] > _FRAME_TOLERANCE:
        raise CheckFailedError(
            f"sample {data.ids[worst]} has its mean {offsets[worst]:.3g} from the origin and the "
            f"radius {radii[worst]:.3g}; centre each cloud, and scale it to radius 1"
        )


def run_check(trial: Trial, title: str) -> None:
    """Run the check of this title. Any error inside the component fails it."""
    with failing_on_error():
        CHECKS[trial.kind][title](trial)


def _check_clouds(trial: Trial, data: Dataset, what: str) -> None:
    try:
        with failing_on_error():
            _check_values(trial, trial.outputs(data))
    except CheckFailedError as error:
        raise CheckFailedError(f"on {what}: {error}") from None


def _check_values(trial: Trial, outputs: Outputs) -> None:
    for sample, value in sorted(outputs.values.items()):
        if not value.numel():
            raise CheckFailedError(f"it left sample {sample} no points")
        # A metric's NaN leaves the sample out.
        known = value[~value.isnan()] if trial.kind == "metric" else value
        if not known.isfinite().all():
            raise CheckFailedError(f"it gave NaN or infinite values for sample {sample}")
        if trial.subject.about.summary == "rate" and not ((known == 0) | (known == 1)).all():
            raise CheckFailedError(f"it gave {known.item():g}, but a rate's values are 0, 1 or NaN")


def _first_difference(
    one: Outputs,
    other: Outputs,
    tolerance: float = 0.0,
    origins: dict[str, torch.Tensor] | None = None,
) -> str | None:
    for sample, value in sorted(one.values.items()):
        first, second = (each.double().nan_to_num() for each in (value, other.values[sample]))
        if first.shape != second.shape:
            return sample
        origin = origins[sample] if origins and origins[sample].shape == first.shape else 0
        if (first - second).norm() > tolerance * (first - origin).norm():
            return sample
    return None


def _draws_at_random(trial: Trial, data: Dataset) -> bool:
    network, cpu = trial.network, torch.device("cpu")
    before = generators_state(cpu)
    network(torch.from_numpy(data.points))
    return generators_state(cpu) != before


_COMMON_CHECKS: dict[str, Check] = {
    "valid result": _gives_values,
    "same result for the same seed": _is_reproducible,
    "same result at any batch size": _ignores_batch,
    "input untouched": _leaves_input_unchanged,
    "clouds of any length": _takes_any_size,
    "degenerate clouds": _takes_degenerate_clouds,
}
CHECKS: dict[Kind, dict[str, Check]] = {
    "attack": {"budget kept": _keeps_budget, "target heeded": _uses_target, **_COMMON_CHECKS},
    "defense": _COMMON_CHECKS,
    "metric": {**_COMMON_CHECKS, "padding ignored": _ignores_padding},
    "victim": {**_COMMON_CHECKS, "gradient": _has_gradient},
    "ranking": _COMMON_CHECKS,
    "dataset": {
        "same data at each load": _loads_the_same_data,
        "in the unit sphere": _is_normalised,
    },
}
