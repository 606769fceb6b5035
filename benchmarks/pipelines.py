"""The same attacks on the same shapes: through `robench.run`, and as a baseline script.

The script attacks the baseline victim at batch size 12, and then applies each defense. It runs
robench's attacks and defenses on the reference operators, with the same random draws, so that
the steps are equal. It has no referee, stores nothing and computes no metric.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from baseline import Baseline
from timing import now
from torch import Tensor

import robench
from robench import checkpoints, ops, toolkit

BATCH = 12
# A victim, an attack and a defense.
Cell = tuple[str, str, str]


@dataclass(frozen=True)
class Samples:
    """Some samples of a dataset, and where to compute."""

    dataset: str
    ids: tuple[str, ...]
    device: str

    def first(self, count: int) -> "Samples":
        return replace(self, ids=self.ids[:count])

    def batches(self, classes: Sequence[str]) -> Iterator[robench.Batch]:
        data = robench.dataset(self.dataset)
        for top in range(0, len(self.ids), BATCH):
            ids = self.ids[top : top + BATCH]
            rows = data.select(ids=ids)
            points, labels, normals = (
                None if values is None else torch.tensor(values[rows], device=self.device)
                for values in (data.points, data.labels_for(classes), data.normals)
            )
            yield robench.Batch(points, labels, labels, ids, self.draws(ids, "attack"), normals)

    def draws(self, ids: Sequence[str], purpose: str) -> robench.Draws:
        return robench.Draws.seeded(0, ids, purpose, torch.device(self.device))


@dataclass
class Measurement:
    """The results and the cost of one implementation.

    Attributes:
        fooled: For each cell, the misclassified shapes, and their L2 distances.
        gradients: The backward passes, summed over the shapes.
        seconds: The baseline's time, without loading.
    """

    fooled: dict[Cell, dict[str, float]] = field(default_factory=dict)
    gradients: float = 0
    seconds: float = 0


def run_robench(
    shapes: Samples,
    victims: Sequence[str],
    attacks: Sequence[Any],
    defenses: Sequence[str] = ("none",),
    threat: str = "unbounded",
) -> Measurement:
    results = robench.run(
        dataset=shapes.dataset,
        ids=shapes.ids,
        victims=[robench.use(name, shuffle=False) for name in victims],
        attacks=attacks,
        defenses=defenses,
        threats=[threat],
        draws=1,
        device=shapes.device,
        progress=False,
    )
    if results.failures:
        raise SystemExit("\n".join(results.failures))
    measurement = Measurement()
    for (victim, attack, defense), rows in results.samples().groupby(
        ["victim", "attack", "defense"]
    ):
        measurement.fooled[_name(victim), _name(attack), defense] = (
            rows[rows.success].set_index("id").l2.to_dict()
        )
        measurement.gradients += rows.backward_passes.sum() * (defense == "none")
    return measurement


def run_baseline(
    shapes: Samples, victims: Sequence[str], attacks: Sequence[str], defenses: Sequence[str]
) -> Measurement:
    measurement, unbounded = Measurement(), robench.Threat.parse("unbounded")
    resolved_attacks = {_name(text): robench.component("attack", text) for text in attacks}
    resolved_defenses = {name: robench.component("defense", name) for name in defenses}
    # Its first use imports much of torch, which is start-up.
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
    for victim in victims:
        checkpoint = checkpoints.shipped(victim)
        model = _Model(Baseline(victim, checkpoint.tensors, shapes.device), measurement)
        for name, attack in resolved_attacks.items():
            for batch in shapes.batches(checkpoint.classes):
                start = now()
                with ops.plain():
                    points = attack(model, batch, unbounded).detach()
                    for label, defense in resolved_defenses.items():
                        draws = shapes.draws(batch.ids, "defense 0")
                        wrong = _is_misclassified(
                            model.network, defense, points, draws, batch.labels
                        )
                        cell = measurement.fooled.setdefault((victim, name, label), {})
                        cell |= _distances(batch, points, wrong)
                measurement.seconds += now() - start
    return measurement


def run_foolbox(shapes: Samples, victim: str, steps: int, linf: float) -> Measurement:
    """Foolbox's PGD on the baseline victim, with the step size of robench's."""
    import foolbox

    torch.manual_seed(0)
    checkpoint, fooled = checkpoints.shipped(victim), {}
    network = Baseline(victim, checkpoint.tensors, shapes.device).eval()
    model = foolbox.PyTorchModel(network, bounds=(-2, 2), device=shapes.device)
    attack = foolbox.attacks.LinfPGD(steps=steps, rel_stepsize=2.5 / steps)
    batches = list(shapes.batches(checkpoint.classes))
    start = now()
    for batch in batches:
        _, points, wrong = attack(model, batch.points, batch.labels, epsilons=linf)
        fooled |= _distances(batch, points, wrong)
    return Measurement({(victim, "pgd", "none"): fooled}, steps * len(shapes.ids), now() - start)


def _distances(batch: robench.Batch, points: Tensor, wrong: Tensor) -> dict[str, float]:
    rows = zip(batch.ids, toolkit.l2(batch.points, points).tolist(), wrong.tolist(), strict=True)
    return {name: distance for name, distance, is_wrong in rows if is_wrong}


def _name(text: str) -> str:
    return text.partition(":")[0]


@torch.no_grad()
def _is_misclassified(
    network: Baseline, defense: Any, points: Tensor, draws: robench.Draws, labels: Tensor
) -> Tensor:
    defended = defense(points, **{"draws": draws} if defense.takes("draws") else {})
    return robench.Clouds.of(defended).apply(lambda _, kept: network(kept)).argmax(1) != labels


@dataclass
class _Model:
    network: Baseline
    measurement: Measurement
    is_random = False

    def __call__(self, points: Tensor) -> Tensor:
        if points.requires_grad and torch.is_grad_enabled():
            return _FullBackward.apply(points, self)
        with torch.no_grad():
            return self.network(points)


class _FullBackward(torch.autograd.Function):
    """The usual code calls `backward()`, which computes the weights' gradients too."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, model: _Model) -> Tensor:
        ctx.points, ctx.measurement = points.detach().requires_grad_(), model.measurement
        with torch.enable_grad():
            ctx.logits = model.network(ctx.points)
        return ctx.logits.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        ctx.logits.backward(grad)
        ctx.measurement.gradients += len(grad)
        return ctx.points.grad, None
