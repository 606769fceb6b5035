"""Time relevance and the region attack against plain torch: `python benchmarks/relevance.py`."""

import argparse
from functools import partial

import torch
from step import VICTIMS, step
from timing import median_times, without_kernels

import robench
from robench_relevance.flow import relevance


def time_victim(name: str, data: robench.Dataset, count: int, rounds: int) -> None:
    victim = robench.victim(name)
    points = torch.tensor(data.points[data.select(count)])
    attack_times = []

    def attack() -> None:
        """The referee times the attack, and its one classification of the result."""
        results = robench.run(
            dataset=data,
            victims=[robench.use(victim, shuffle=False)],
            attacks=["region"],
            threats=["unbounded"],
            limit=count,
            batch_size=count,
            progress=False,
        )
        attack_times.append(1000 * float(results.table().seconds.iloc[0]))

    calls = [
        partial(without_kernels, partial(step, victim, points)),
        partial(without_kernels, partial(victim, points)),
        partial(relevance, victim, points),
        partial(without_kernels, partial(relevance, victim, points, epsilon=1e-6)),
        attack,
    ]
    median_times([(call, 1) for call in calls], 1)
    both, forward, layers, unfused, _ = median_times([(call, 1) for call in calls], rounds)
    region = sorted(attack_times[1:])[rounds // 2]
    print(
        f"{name:<11}{both / count:>9.1f}{forward / count:>9.1f}"
        + "".join(
            f"{ms / count:>11.1f}{ms / unit:>6.2f}x"
            for ms, unit in ((layers, both), (unfused, both), (region, both))
        ),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("victims", nargs="*", help=f"any of {', '.join(VICTIMS)}; all by default")
    parser.add_argument("--batch-size", type=int, default=12)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    data = robench.dataset("shapes", per_class=options.batch_size, points=options.points)
    print("ms per cloud, and as a multiple of a plain forward and backward pass")
    headings = "all layers", "no kernels", "region attack"
    print(f"{'victim':<11}{'plain':>9}{'forward':>9}" + "".join(f"{h:>18}" for h in headings))
    for name in options.victims or VICTIMS:
        time_victim(name, data, options.batch_size, options.rounds)


if __name__ == "__main__":
    main()
