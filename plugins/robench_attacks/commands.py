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
    import torch

    from robench_attacks.autoencoder import Autoencoder, fit

    if out.exists():
        raise robench.RobenchError(f"{out} exists; choose another --out")
    data = robench.dataset(dataset)
    torch.manual_seed(seed)
    network = Autoencoder(data.points.shape[1]).to(robench.find_device(device))
    for epoch, error in enumerate(fit(network, torch.from_numpy(data.points), epochs), 1):
        click.echo(f"epoch {epoch} of {epochs}: Chamfer distance {error:.4f}", err=True)
    # Matrices in float16 halve the file, and move no point by a visible amount.
    tensors = {k: v.half() if v.ndim > 1 else v for k, v in network.state_dict().items()}
    record = {"dataset": data.name, "epochs": epochs, "seed": seed, "chamfer": error}
    robench.checkpoints.save(out, tensors, training=record)
    click.echo(f"Wrote {out}.", err=True)
