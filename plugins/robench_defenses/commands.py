"""`robench train-defense`."""

from importlib import import_module
from pathlib import Path

import click

import robench

_SOLIDS = "shapes:split=train,points=4096,per_class=100"
# Each defense's network, and the data and epochs of its shipped weights.
_RECIPES = {
    "dup-net": ("upsampler", _SOLIDS, 10),
    "if-defense": ("occupancy", _SOLIDS, 10),
    "pointguard": ("subset_classifier", "modelnet40-random:split=train", 80),
}


@click.command()
@click.argument("defense", type=click.Choice(list(_RECIPES)))
@click.option("-d", "--dataset", help="The training shapes; by default the shipped weights'.")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .safetensors file to write.",
)
@click.option(
    "--epochs", type=click.IntRange(1), help="Passes over the data; by default as shipped."
)
@click.option("--seed", default=0, show_default=True, help="Decides the weights and the order.")
@click.option("--device", default="auto", show_default=True, help="cpu, cuda, cuda:1 or auto.")
def train_defense(
    defense: str, dataset: str | None, out: Path, epochs: int | None, seed: int, device: str
) -> None:
    """Train the network of a learnt defense, for `-f DEFENSE:weights=FILE`."""
    module, usual_dataset, usual_epochs = _RECIPES[defense]
    train = import_module(f"robench_defenses.networks.{module}").train
    robench.toolkit.train_to_file(
        train, dataset or usual_dataset, out, epochs or usual_epochs, seed, device
    )
