"""robench's PGD against Foolbox's, at equal steps and budget: `python benchmarks/peers.py`.

Both ascend the cross-entropy from a random start. Foolbox runs with its default step and with
several others, and its best is picked afterwards, which can only favour it.
"""

import argparse
from pathlib import Path

import foolbox
from pandas import DataFrame
from scipy.stats import binomtest
from torch import Tensor

import robench

THREATS = ("l2=0.5", "linf=0.01")
# The sum of all step sizes, relative to the budget. robench's default is Madry et al.'s 2.5.
TOTAL_STEP_SIZES = (2.5, 5.0, 10.0)


@robench.about(changes="moves")
def foolbox_pgd(
    model: robench.Model,
    batch: robench.Batch,
    threat: robench.Threat,
    *,
    steps: int = 50,
    total_step_size: float | None = None,
) -> Tensor:
    """Foolbox's PGD under `l2` or `linf`, by default with its own step size."""
    ((norm, budget),) = threat.limits.items()
    method = {"l2": foolbox.attacks.L2PGD, "linf": foolbox.attacks.LinfPGD}[norm]
    attack = method(
        steps=steps, **{"rel_stepsize": total_step_size / steps} if total_step_size else {}
    )
    view = robench.ImageModel(model, batch)
    wrapped = foolbox.PyTorchModel(view, bounds=(0, 1), device=batch.points.device)
    images = attack.run(wrapped, view.images, batch.labels, epsilon=view.in_pixels(budget))
    return threat.project(batch.points, view.to_points(images))


def paired_verdict(samples: DataFrame, ours: str, theirs: str) -> str:
    """McNemar's exact test, on the samples that only one of the two attacks fools."""
    success = samples.pivot(index="id", columns="attack", values="success")
    only_ours = int((success[ours] & ~success[theirs]).sum())
    only_theirs = int((success[theirs] & ~success[ours]).sum())
    differing = only_ours + only_theirs
    p_value = binomtest(only_ours, differing).pvalue if differing else 1.0
    return f"only {ours}: {only_ours}; only {theirs}: {only_theirs}; p = {p_value:.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="shapes")
    parser.add_argument("--victim", action="append", help="repeats (default: pointnet)")
    parser.add_argument("--threat", action="append", help=f"l2 or linf (default: {THREATS})")
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--out", type=Path, help="a run folder, to resume or to keep")
    options = parser.parse_args()

    peers = [
        robench.use(
            foolbox_pgd, name="foolbox", steps=options.steps, total_step_size=total_step_size
        )
        for total_step_size in (None, *TOTAL_STEP_SIZES)
    ]
    results = robench.run(
        dataset=options.dataset,
        victims=options.victim or ["pointnet"],
        attacks=[f"pgd:steps={options.steps}", *peers],
        threats=options.threat or THREATS,
        limit=options.limit,
        out=options.out,
    )
    if results.failures:
        raise SystemExit("\n".join(results.failures))
    samples = results.samples().groupby(["victim", "threat"])
    for (victim, threat), rows in results.table().groupby(["victim", "threat"], sort=False):
        print(f"\n{victim} under {threat}: {rows.samples.iloc[0]} of {rows.dataset.iloc[0]}")
        for row in rows.itertuples():
            interval = f"[{row.success_rate_low:.1%}, {row.success_rate_high:.1%}]"
            print(
                f"  {row.attack:40}{row.success_rate:7.1%} {interval:18}"
                f"{row.backward_passes:4.0f} gradients, {row.violations:.0f} violations"
            )
        is_peer = rows.attack.str.startswith("foolbox")
        best = rows[is_peer].sort_values("success_rate").attack.iloc[-1]
        ours = rows[~is_peer].attack.iloc[0]
        print(" ", paired_verdict(samples.get_group((victim, threat)), ours, best))


if __name__ == "__main__":
    main()
