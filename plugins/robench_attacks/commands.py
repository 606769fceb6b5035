"""`robench train-autoencoder`."""

from pathlib import Path

import click

import robench


@click.command()
@click.option("-d", "--dataset", required=True, help="The training shapes: a name, or a path.")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .safetensors file to write.",
)
@click.option(
    "--epochs", default=10, show_default=True, type=click.IntRange(1), help="Passes over the data."
)
@click.option("--seed", default=0, show_default=True, help="Decides the weights and the order.")
@click.option("--device", default="auto", show_default=True, help="cpu, cuda, cuda:1 or auto.")
def train_autoencoder(dataset: str, out: Path, epochs: int, seed: int, device: str) -> None:
    """Train the auto-encoder of the attack advpc, for `-a advpc:autoencoder=FILE`."""
    from robench_attacks.autoencoder import train

    robench.toolkit.train_to_file(train, dataset, out, epochs, seed, device)
