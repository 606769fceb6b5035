"""Time one attack step (forward and input gradient): `python benchmarks/step.py [VICTIM ...]`."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from baseline import Baseline
from torch import Tensor, nn

import robench
from robench import checkpoints, ops

VICTIMS = ("pointnet", "pointnet2", "dgcnn", "pointconv")
# A tuned step is short, so each round times several.
TUNED_STEPS = 5


def boxes(count: int, size: int) -> Tensor:
    """Points on the faces of random boxes, in the unit sphere."""
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(count, size, 3, generator=generator)
    points /= points.abs().amax(2, keepdim=True)
    points *= torch.rand(count, 1, 3, generator=generator) + 0.2
    return points / points.norm(dim=2).amax(1)[:, None, None]


def step(model: nn.Module, points: Tensor) -> Tensor:
    logits = model(points.clone().requires_grad_())
    nn.functional.cross_entropy(logits, logits.argmin(1)).backward()
    return logits.detach()


def plainly(call: Callable[[], object]) -> object:
    with ops.plain():
        return call()


def median_times(calls: list[tuple[Callable[[], object], int]], rounds: int) -> list[float]:
    """Milliseconds for each call. They take turns, so that a busy spell slows them all."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for (call, repeats), taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            taken.append((time.perf_counter() - start) / repeats * 1000)
    return [statistics.median(taken) for taken in times]


def time_victim(name: str, points: Tensor, rounds: int) -> None:
    victim = robench.victim(name)
    baseline = Baseline(name, checkpoints.shipped(name).tensors)
    usual, tuned = partial(step, baseline, points), partial(step, victim, points)
    # The median cloud, since a near-tie among neighbours can move one cloud's logits.
    difference = (usual() - tuned()).abs().amax(1).median()
    if not difference < 0.01:
        raise SystemExit(f"{name}: the baseline's logits differ by {difference:.2g}")
    times = median_times([(usual, 1), (partial(plainly, tuned), 1), (tuned, TUNED_STEPS)], rounds)
    slow, plain, fast = (ms / len(points) for ms in times)
    print(
        f"{name:<16}{slow:>10.1f}{plain:>10.1f}{fast:>10.2f}"
        f"{slow / plain:>15.1f}x{slow / fast:>15.1f}x{difference:>14.0e}",
        flush=True,
    )


def time_operators(points: Tensor, rounds: int) -> None:
    moved = points + 0.01 * torch.randn(points.shape, generator=torch.Generator().manual_seed(1))
    features = torch.randn(*points.shape[:2], 64, generator=torch.Generator().manual_seed(2))
    operators: dict[str, Callable[[], object]] = {
        "nearest": partial(ops.nearest, moved, points),
        **{f"knn, k={k}": partial(ops.knn, points, points, k) for k in (3, 20, 50)},
        "knn, C=64, k=20": partial(ops.knn, features, features, 20),
        "farthest_points": partial(ops.farthest_points, points, 512),
        "ball_query": partial(ops.ball_query, points[:, :512], points, 0.2, 32),
    }
    print(f"\n{'operator':<16}{'plain':>10}{'tuned':>10}{'plain/tuned':>16}")
    for name, call in operators.items():
        call()
        times = median_times([(partial(plainly, call), 1), (call, TUNED_STEPS)], rounds)
        plain, fast = (ms / len(points) for ms in times)
        print(f"{name:<16}{plain:>10.2f}{fast:>10.3f}{plain / fast:>15.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("victims", nargs="*", help=f"any of {', '.join(VICTIMS)}; all by default")
    parser.add_argument("--batch-size", type=int, default=12)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    points = boxes(options.batch_size, options.points)
    print(f"ms per cloud; batch {len(points)}, {options.points} points, {options.threads} threads")
    print(
        f"{'victim':<16}{'baseline':>10}{'plain':>10}{'tuned':>10}"
        f"{'baseline/plain':>16}{'baseline/tuned':>16}{'logits differ':>14}"
    )
    for name in options.victims or VICTIMS:
        time_victim(name, points, options.rounds)
    time_operators(points, options.rounds)


if __name__ == "__main__":
    main()
