"""The hooks that a plugin implements. Each docstring is that hook's reference."""

from collections.abc import Callable, Mapping
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("robench")
hookimpl = pluggy.HookimplMarker("robench")

Components = Mapping[str, Callable[..., Any]]


@hookspec
def robench_victims() -> Components:  # type: ignore[empty-body]
    """Return victims by name: `victim(*, options) -> torch.nn.Module`.

    The module maps float32 clouds `[B, N, 3]` to logits `[B, classes]`. If it has a `classes`
    attribute (names, in the order of its logits), labels are matched to it by name.

    For `robench train`, a victim with a parameter named `classes` (not an option; give it the
    default `()`) receives the dataset's class names, and returns a network to train for them. The
    module may have `training_loss(points, labels)`, which replaces cross-entropy, and
    `architecture_options`, a mapping that goes on the checkpoint's model card.
    """


@hookspec
def robench_attacks() -> Components:  # type: ignore[empty-body]
    """Return attacks by name: `attack(model, batch, threat, *, options) -> clouds`.

    It is called once for each batch, with a `Model`, a `Batch` and a `Threat`. It returns a tensor
    `[B, M, 3]`, a list of `[M, 3]` tensors, or `Clouds`. Row `i` is point `i`, added points
    follow, and dropped points are identified by the mask of `Clouds` or by exact match.
    """


@hookspec
def robench_defenses() -> Components:  # type: ignore[empty-body]
    """Return defenses by name: `defense(points, *, options) -> clouds`.

    It maps `[B, N, 3]` to a tensor `[B, M, 3]`, a list of `[M, 3]` tensors, or `Clouds`. With a
    parameter named `draws` it receives `Draws`, its source of random numbers, and is treated as
    randomised. With one named `model` it receives the victim as a function from clouds to logits,
    and returns logits itself.
    """


@hookspec
def robench_metrics() -> Components:  # type: ignore[empty-body]
    """Return metrics by name: `metric(clean, attacked, verdicts) -> values`.

    Every metric is computed in every cell, from the clean tensor `[B, N, 3]`, the attacked `Clouds`
    and the `Verdicts`. It returns one value for each sample; NaN leaves a sample out.
    """


@hookspec
def robench_datasets() -> Components:  # type: ignore[empty-body]
    """Return datasets by name: `dataset(*, options) -> Dataset`.

    One that declares `about(opens=...)` also reads plain paths, through its option `path`.
    """


@hookspec
def robench_rankings() -> Components:  # type: ignore[empty-body]
    """Return rankings of points by name: `ranking(model, batch, *, options) -> scores`.

    The scores are `[B, N]`, higher for the points that matter more. An attack's option of the type
    `robench.Ranking` takes any of them, as in `l3a:centres=NAME` or `centres=NAME:key=value`.
    """


@hookspec
def robench_limits() -> Components:  # type: ignore[empty-body]
    """Return limits by name: subclasses of `robench.Limit`.

    A threat can then name one, alone or with other limits, as in `-t NAME=10,l2=0.5`. Such a limit
    allows points to move. A name has lowercase letters, digits and underscores, and cannot be that
    of a built-in limit.
    """


@hookspec
def robench_commands() -> Components:  # type: ignore[empty-body]
    """Return Click commands by name, to add to the built-in ones.

    It is called for `robench --help`, so import what a command needs when it runs. There,
    `robench.victim`, `robench.dataset` and `robench.run` know the `--plugin` files too, and a
    `robench.RobenchError` is shown as a plain message.
    """
