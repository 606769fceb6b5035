"""Whole runs against the baseline: a matrix, the smallest perturbation, and PGD."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial

import torch
from pipelines import Measurement, Samples, run_baseline, run_foolbox, run_robench
from timing import format_number, in_new_process, print_table, timed
from torch import Tensor

import robench

VICTIMS = ("pointnet", "pointnet2", "dgcnn")
DEFENSES = ("none", "sor", "srs")
PGD_BUDGET = 0.01
HEADINGS = (
    "implementation",
    "gradients a shape",
    "fooled",
    "seconds",
    "ratio",
    "without start-up",
    "ratio",
)


def choose(dataset: str, count: int, device: str) -> Samples:
    """Random samples that all three victims classify correctly, so every error is a success."""
    data = robench.dataset(dataset)
    victims, ids = [robench.victim(name).to(device) for name in VICTIMS], []
    for row in torch.randperm(len(data.ids), generator=torch.Generator().manual_seed(0)).tolist():
        cloud = torch.tensor(data.points[row][None], device=device)
        if all(int(net(cloud).argmax()) == data.labels_for(net.classes)[row] for net in victims):
            ids.append(data.ids[row])
        if len(ids) == count:
            break
    return Samples(dataset, tuple(ids), device)


def warm_up(shapes: Samples) -> None:
    """Compile the kernels into their cache, and load what `robench.run` needs in this process."""
    attacks = ["l3a:steps=1", "gp:steps=1", "chamfer:rounds=1,steps=1"]
    run_robench(shapes.first(1), VICTIMS, attacks, DEFENSES)


def _compare(
    shapes: Samples,
    baseline: tuple[str, Callable[[], Measurement]],
    ours: dict[str, Callable[[], Measurement]],
    scale: float = 1,
) -> list[Measurement]:
    """Time both in new processes, and robench here too. `scale` extrapolates the baseline."""

    def counts(measurement: Measurement) -> tuple[str, str]:
        fooled, count = measurement.fooled.values(), len(shapes.ids)
        wrong = f"{sum(map(len, fooled))} of {count * len(fooled)}"
        return f"{measurement.gradients / count:,.0f}", wrong

    theirs, whole = timed(partial(in_new_process, baseline[1]))
    measurements, work = [theirs], theirs.seconds
    rows = [[baseline[0], *counts(theirs), whole, "", work, ""]]
    if scale != 1:
        whole, work = whole + (scale - 1) * work, scale * work
        gradients = f"{scale * theirs.gradients / len(shapes.ids):,.0f}"
        rows.append(["the same, extrapolated", gradients, "-", whole, "", work, ""])
    for name, side in ours.items():
        (measurement, cold), (_, warm) = timed(partial(in_new_process, side)), timed(side)
        ratios = f"{format_number(whole / cold)}x", f"{format_number(work / warm)}x"
        rows.append([name, *counts(measurement), cold, ratios[0], warm, ratios[1]])
        measurements.append(measurement)
    print_table(HEADINGS, rows)
    return measurements


def matrix(shapes: Samples, attacks: Sequence[str]) -> None:
    print(
        f"### The matrix\n\n{len(shapes.ids)} shapes, three victims and three defenses, under"
        f" `unbounded`, where no attack stops early:\n{', '.join(f'`{a}`' for a in attacks)}.\n"
    )
    given = shapes, VICTIMS, attacks, DEFENSES
    baseline = "baseline", partial(run_baseline, *given)
    sides = _compare(shapes, baseline, {"robench": partial(run_robench, *given)})

    def fooled(*cell: str) -> str:
        return " / ".join(str(len(side.fooled[cell])) for side in sides)

    print(f"Shapes fooled of {len(shapes.ids)}, baseline / robench, under {', '.join(DEFENSES)}:\n")
    rows = (
        [f"`{attack}`", *(", ".join(fooled(v, attack, d) for d in DEFENSES) for v in VICTIMS)]
        for attack in dict.fromkeys(attack for _, attack, _ in sides[0].fooled)
    )
    print_table(("attack", *(f"`{name}`" for name in VICTIMS)), rows)


def smallest(shapes: Samples, minimal: str, timed_steps: int, steps: int, compared: int) -> None:
    """Of Xiang's `steps`, `timed_steps` are timed; all are taken on the `compared` first shapes."""
    print(f"### The smallest perturbation\n\n{len(shapes.ids)} shapes on PointNet.\n")
    pointnet, xiang, few = VICTIMS[:1], f"xiang:steps={steps // 10}", shapes.first(compared)
    short = xiang if timed_steps == steps else f"xiang:rounds=1,steps={timed_steps}"
    baseline = "`xiang` on the baseline", partial(run_baseline, shapes, pointnet, [short], ["none"])
    own = {f"`{minimal}`": partial(run_robench, shapes, pointnet, [minimal])}
    theirs, ours = _compare(shapes, baseline, own, steps / timed_steps)
    if short != xiang:
        theirs = run_robench(few, pointnet, [xiang])

    def median(measurement: Measurement) -> str:
        (distances,) = measurement.fooled.values()
        return f"{statistics.median(distances.get(name, torch.inf) for name in few.ids):.4f}"

    where = "the baseline" if short == xiang else "robench's victim, which has the same weights"
    print(
        f"On {len(few.ids)} of them the median L2 is {median(ours)} for `minimal`, and"
        f" {median(theirs)} for `xiang` in\n{steps:,} steps on {where}.\n"
    )


@robench.about(changes="moves")
def _every_step(
    model: robench.Model, batch: robench.Batch, threat: robench.Threat, *, steps: int = 1
) -> Tensor:
    """`pgd`, but not declared to stop at a sample's first success."""
    from robench_attacks.pgd import pgd

    return pgd(model, batch, threat, steps=steps)


def _pgd(shapes: Samples, steps: int, stops_early: bool) -> Measurement:
    attack = robench.use("pgd" if stops_early else _every_step, steps=steps)
    return run_robench(shapes, VICTIMS[:1], [attack], threat=f"linf={PGD_BUDGET}")


def pgd(shapes: Samples, steps: int) -> None:
    print(f"### PGD\n\n{len(shapes.ids)} shapes on PointNet, {steps} steps, `linf={PGD_BUDGET}`.\n")
    baseline = (
        "Foolbox on the baseline",
        partial(run_foolbox, shapes, VICTIMS[0], steps, PGD_BUDGET),
    )
    ours = {
        "`robench.run`": partial(_pgd, shapes, steps, True),
        "the same, with no early stop": partial(_pgd, shapes, steps, False),
    }
    _compare(shapes, baseline, ours)
