"""Time one attack step (forward and input gradient): `python benchmarks/step.py [VICTIM ...]`."""

import argparse
import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from baseline import Baseline
from timing import format_number, median_times, print_table, without_kernels
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import robench
from robench import checkpoints

VICTIMS = ("pointnet", "pointnet2", "dgcnn", "pointconv")
# A step on the fused kernels is short, so each round times several.
FUSED_STEPS = 3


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


def matmul_peak(device: str) -> float:
    """GFLOP/s: the best of several large float32 matrix products."""
    size = 1536 if device == "cpu" else 8192
    left, right, out = torch.randn(3, size, size, device=device)
    product = partial(torch.mm, left, right, out=out)
    return 2 * size**3 / min(median_times([(product, 1)], 1)[0] for _ in range(8)) / 1e6


def _megaflops(call: Callable[[], object]) -> float:
    with FlopCounterMode(display=False) as counter:
        without_kernels(call)
    return counter.get_total_flops() / 1e6


def _best_times(
    variants: Sequence[Callable[[Tensor], Tensor]],
    points: Tensor,
    batches: Sequence[int],
    rounds: int,
) -> list[float]:
    """Each variant's ms per cloud at its best batch size. The last is the fused one."""
    best = [math.inf] * len(variants)
    for batch in batches:
        calls = {}
        for position, variant in enumerate(variants):
            call, is_fused = partial(variant, points[:batch]), variant is variants[-1]
            try:
                # A GPU picks kernels and records graphs for each shape.
                for _ in range(4 if points.is_cuda else is_fused):
                    call()
            except torch.OutOfMemoryError:
                continue
            calls[position] = call, FUSED_STEPS if is_fused else 1
        for position, ms in zip(calls, median_times(list(calls.values()), rounds), strict=True):
            best[position] = min(best[position], ms / batch)
    return best


def _row(name: str, points: Tensor, batches: Sequence[int], rounds: int, peak: float) -> list:
    baseline = Baseline(name, checkpoints.shipped(name).tensors, str(points.device))
    baseline_step, fused = (
        partial(step, baseline),
        partial(step, robench.victim(name).to(points.device)),
    )
    # Take the better of two clouds, since a near-tie among neighbours can change a cloud's logits.
    difference = (baseline_step(points[:2]) - fused(points[:2])).abs().amax(1).min()
    # By default a GPU's convolutions round to TF32.
    if not difference < (0.01 if points.is_cpu else 0.1):
        raise SystemExit(f"{name}: the baseline's logits differ by {difference:.2g}")
    work = [_megaflops(partial(variant, points[:1])) for variant in (baseline_step, fused)]
    variants = [baseline_step, lambda clouds: without_kernels(partial(fused, clouds)), fused]
    slow, plain, fast = _best_times(variants, points, batches, rounds)
    shares = [f"{each / ms / peak:.0%}" for each, ms in zip(work, (slow, fast), strict=True)]
    return [f"`{name}`", slow, plain, fast, f"{format_number(slow / fast)}x", *shares]


def report(
    victims: Sequence[str], device: str, batches: Sequence[int], rounds: int, size: int = 1024
) -> None:
    peak, points = matmul_peak(device), boxes(max(batches), size).to(device)
    print(
        f"### One attack step\n\nForward and input gradient, in ms per cloud of {size:,} points, at"
        f" batch {' or '.join(map(str, batches))}; the median of {rounds} rounds.\nThe peak is"
        f" {format_number(peak)} GFLOP/s. robench's share counts the products of the"
        " reference operators, most of\nwhich the fused kernels avoid, so it can pass 100%.\n"
    )
    headings = (
        "victim",
        "baseline",
        "reference",
        "robench",
        "ratio",
        "baseline / peak",
        "robench / peak",
    )
    print_table(headings, (_row(name, points, batches, rounds, peak) for name in victims))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("victims", nargs="*", help=f"any of {', '.join(VICTIMS)}; all by default")
    parser.add_argument("--batch-size", type=int, default=12)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    report(options.victims or VICTIMS, "cpu", [options.batch_size], options.rounds, options.points)


if __name__ == "__main__":
    main()
