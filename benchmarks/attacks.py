"""Each attack's time for one cloud, and the share of it that is spent outside the victim.

    python benchmarks/attacks.py [--dataset FILE] [--victim NAME] [--full] [ATTACK...]

Times are one thread's CPU time, under `unbounded`. Without `--full`, an attack of thousands of
passes runs a part of them, and its time is scaled up; its line says so.
"""

import time
from collections import Counter

import click
import torch
from torch import Tensor, nn

import robench
from robench.base.plugins import Plugins
from robench.components.catalog import Catalog

SHORTER = {"rounds": 1, "steps": 100}
MAX_STEPS = 1000
QUERIES = 200

clock: Counter[str] = Counter()


def _mark(name: str, sign: int) -> None:
    clock[name] += sign * time.process_time()


class Timed(nn.Module):
    """A victim that adds its forward and backward time to the clock."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.classes = network, network.classes

    def forward(self, points: Tensor) -> Tensor:
        _mark("victim", -1)
        logits = self.network(points := points.view_as(points))
        _mark("victim", 1)
        if logits.requires_grad:
            logits.register_hook(lambda _: _mark("victim", -1))
            points.register_hook(lambda _: _mark("victim", 1))
        return logits


def measure(name: str, victim: nn.Module, data: robench.Dataset, clouds: int, full: bool) -> str:
    options = robench.component("attack", name).options
    steps = options.get("rounds", 1) * options.get("steps", 0)
    cut = {
        key: SHORTER[key] for key in SHORTER if key in options and steps > MAX_STEPS and not full
    }
    attack = robench.component("attack", robench.use(name, **cut))
    queried = attack.about.access == "scores" and not full
    spent: dict[str, float] = {}

    @robench.about(access=attack.about.access)
    def timed(model: robench.Model, batch: robench.Batch, threat: robench.Threat) -> object:
        clock.clear()
        _mark("all", -1)
        result = attack(model, batch, threat)
        _mark("all", 1)
        spent.update(clock)
        return result

    threat = f"unbounded,queries={QUERIES}" if queried else "unbounded"
    matrix = {"dataset": data, "victims": [robench.use(victim, shuffle=False)], "threats": [threat]}
    row = robench.run(**matrix, attacks=[timed], limit=clouds, progress=False).table().iloc[0]
    if row.status != "ok":
        return f"| `{name}` | {row.reason} |"
    scale = steps / SHORTER["steps"] if cut else 1
    remark = f"{SHORTER['steps']} steps, scaled" if cut else f"up to {QUERIES} queries" * queried
    outside = 1 - spent.get("victim", 0) / spent["all"]
    values = f"{scale * row.forward_passes:,.0f} | {scale * spent['all'] / clouds:.3g}"
    return f"| `{name}` | {values} | {f'{outside:.0%}' if row.forward_passes else '-'} | {remark} |"


@click.command(help=__doc__)
@click.argument("attacks", nargs=-1)
@click.option("--dataset", default="shapes", show_default=True)
@click.option("--victim", default="pointnet", show_default=True)
@click.option("--clouds", default=8, show_default=True)
@click.option("--full", is_flag=True, help="Run every step of every attack.")
def main(attacks: tuple[str, ...], dataset: str, victim: str, clouds: int, full: bool) -> None:
    torch.set_num_threads(1)
    network, data = Timed(robench.victim(victim)), robench.dataset(dataset)
    # Kernels load on first use.
    measure("geoa3:rounds=1,steps=2", network, data, 1, full)
    click.echo("| attack | passes | seconds a cloud | outside the victim | |")
    click.echo("| --- | --: | --: | --: | --- |")
    for name in attacks or [each.name for each in Catalog(Plugins()).all("attack")]:
        click.echo(measure(name, network, data, clouds, full))


if __name__ == "__main__":
    main()
