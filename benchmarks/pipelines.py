"""The same attacks on the same shapes: through `robench.run`, and as the usual script.

The usual script is the baseline victim at batch 12, with each attack made once and then defended.
It runs robench's attacks and defenses on the plain operators, with the same random draws, so that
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
class Shapes:
    """Some samples of a dataset, and where to compute."""

    dataset: str
    ids: tuple[str, ...]
    device: str

    def first(self, count: int) -> "Shapes":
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
class Outcome:
    """What one side did.

    Attributes:
        fooled: For each cell, the shapes that ended up wrong, and their L2 distances.
        gradients: The backward passes, summed over the shapes.
        seconds: The baseline's time, without loading.
    """

    fooled: dict[Cell, dict[str, float]] = field(default_factory=dict)
    gradients: float = 0
    seconds: float = 0


def by_robench(
    shapes: Shapes,
    victims: Sequence[str],
    attacks: Sequence[Any],
    defenses: Sequence[str] = ("none",),
    threat: str = "unbounded",
) -> Outcome:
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
    outcome = Outcome()
    for (victim, attack, defense), rows in results.samples().groupby(
        ["victim", "attack", "defense"]
    ):
        outcome.fooled[_name(victim), _name(attack), defense] = (
            rows[rows.success].set_index("id").l2.to_dict()
        )
        outcome.gradients += rows.backward_passes.sum() * (defense == "none")
    return outcome


def by_script(
    shapes: Shapes, victims: Sequence[str], attacks: Sequence[str], defenses: Sequence[str]
) -> Outcome:
    outcome, unbounded = Outcome(), robench.Threat.parse("unbounded")
    made = {_name(text): robench.component("attack", text) for text in attacks}
    guards = {name: robench.component("defense", name) for name in defenses}
    # Its first use imports much of torch, which is start-up.
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
    for victim in victims:
        checkpoint = checkpoints.shipped(victim)
        model = _Model(Baseline(victim, checkpoint.tensors, shapes.device), outcome)
        for name, attack in made.items():
            for batch in shapes.batches(checkpoint.classes):
                start = now()
                with ops.plain():
                    points = attack(model, batch, unbounded).detach()
                    for label, guard in guards.items():
                        draws = shapes.draws(batch.ids, "defense 0")
                        wrong = _is_wrong(model.network, guard, points, draws, batch.labels)
                        cell = outcome.fooled.setdefault((victim, name, label), {})
                        cell |= _distances(batch, points, wrong)
                outcome.seconds += now() - start
    return outcome


def by_foolbox(shapes: Shapes, victim: str, steps: int, linf: float) -> Outcome:
    """Foolbox's PGD on the baseline victim, with the step length of robench's."""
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
    return Outcome({(victim, "pgd", "none"): fooled}, steps * len(shapes.ids), now() - start)


def _distances(batch: robench.Batch, points: Tensor, wrong: Tensor) -> dict[str, float]:
    rows = zip(batch.ids, toolkit.l2(batch.points, points).tolist(), wrong.tolist(), strict=True)
    return {name: distance for name, distance, is_wrong in rows if is_wrong}


def _name(text: str) -> str:
    return text.partition(":")[0]


@torch.no_grad()
def _is_wrong(
    network: Baseline, defense: Any, points: Tensor, draws: robench.Draws, labels: Tensor
) -> Tensor:
    defended = defense(points, **{"draws": draws} if defense.takes("draws") else {})
    return robench.Clouds.of(defended).apply(lambda _, kept: network(kept)).argmax(1) != labels


@dataclass
class _Model:
    network: Baseline
    outcome: Outcome
    is_random = False

    def __call__(self, points: Tensor) -> Tensor:
        if points.requires_grad and torch.is_grad_enabled():
            return _WholeBackward.apply(points, self)
        with torch.no_grad():
            return self.network(points)


class _WholeBackward(torch.autograd.Function):
    """The usual code calls `backward()`, which computes the weights' gradients too."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, model: _Model) -> Tensor:
        ctx.points, ctx.outcome = points.detach().requires_grad_(), model.outcome
        with torch.enable_grad():
            ctx.logits = model.network(ctx.points)
        return ctx.logits.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        ctx.logits.backward(grad)
        ctx.outcome.gradients += len(grad)
        return ctx.points.grad, None
