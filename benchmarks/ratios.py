"""Every speed ratio of docs/speed.md, measured side by side and printed as Markdown.

The default size takes under 10 minutes on 2 cores, with few shapes and capped steps. `--full`
takes every attack's own steps and extrapolates nothing: about 4 hours.
"""

import platform
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import click
import torch

SECTIONS = ("step", "matrix", "minimal", "pgd", "geometry")


@dataclass(frozen=True)
class Size:
    """How much is measured. The defaults are `--full`."""

    batch: int = 12
    rounds: int = 5
    matrix_shapes: int = 12
    attacks: tuple[str, ...] = ("l3a", "gp", "chamfer", "nudge")
    minimal_shapes: int = 12
    minimal: str = "minimal"
    xiang_timed_steps: int = 5000
    xiang_steps: int = 5000
    xiang_shapes: int = 12
    pgd_shapes: int = 96
    pgd_steps: int = 50


SHORT = Size(
    rounds=2,
    matrix_shapes=4,
    attacks=(
        "l3a:steps=16",
        "gp:steps=10",
        "chamfer:rounds=2,steps=6",
        "nudge:scouting=3,steps=8",
    ),
    minimal_shapes=8,
    xiang_timed_steps=12,
    xiang_shapes=2,
    pgd_shapes=8,
)
SMOKE = Size(
    batch=1,
    rounds=1,
    matrix_shapes=1,
    attacks=("l3a:steps=1", "gp:steps=2", "chamfer:rounds=1,steps=1", "nudge:scouting=1,steps=1"),
    minimal_shapes=1,
    minimal="minimal:passes=20",
    xiang_timed_steps=2,
    xiang_steps=20,
    pgd_shapes=2,
    pgd_steps=3,
)


def hardware(device: str) -> str:
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    kind = f"{named[1] if named else platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
    return f"{torch.get_num_threads()} threads ({kind})"


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option(
    "--device", default="cpu", show_default=True, help="The device, such as cpu or cuda:1."
)
@click.option("--dataset", default="modelnet40-random", show_default=True)
@click.option("--full", is_flag=True, help="Run every step of every attack.")
@click.option("--smoke", is_flag=True, help="Only check that it runs. The timings mean nothing.")
@click.option(
    "--shapes",
    type=click.IntRange(1),
    help="The number of shapes in each whole run, such as 256 on a GPU.",
)
def main(
    sections: tuple[str, ...],
    device: str,
    dataset: str,
    full: bool,
    smoke: bool,
    shapes: int | None,
) -> None:
    # Each timed process imports this file, and should not spend time on unused imports.
    import geometry
    import runs
    import step

    size, sections = SMOKE if smoke else Size() if full else SHORT, sections or SECTIONS
    if shapes:
        size = replace(size, matrix_shapes=shapes, minimal_shapes=shapes, pgd_shapes=shapes)
        size = replace(size, xiang_shapes=shapes) if full else size
    if device.startswith("cuda:"):
        torch.cuda.set_device(device)
    batches = [size.batch] if device == "cpu" or smoke else [size.batch, 64, 256]
    command = " ".join(["python benchmarks/ratios.py", *sys.argv[1:]])
    print(f"From `{command}` on {hardware(device)}, with torch {torch.__version__}.\n")
    if set(sections) - {"step", "geometry"}:
        runs.warm_up(runs.choose(dataset, 1, device))
    if "step" in sections:
        step.report(step.VICTIMS, device, batches, size.rounds)
    if "matrix" in sections:
        runs.matrix(runs.choose(dataset, size.matrix_shapes, device), size.attacks)
    if "minimal" in sections:
        chosen = runs.choose(dataset, size.minimal_shapes, device)
        runs.smallest(
            chosen, size.minimal, size.xiang_timed_steps, size.xiang_steps, size.xiang_shapes
        )
    if "pgd" in sections:
        runs.pgd(runs.choose(dataset, size.pgd_shapes, device), size.pgd_steps)
    # Last, since the libraries bring thread pools of their own.
    if "geometry" in sections:
        geometry.report(device, batches[-1], 2 * size.rounds + 1)


if __name__ == "__main__":
    main()
