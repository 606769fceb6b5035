"""Training the small networks that attacks and defenses bring."""

from collections.abc import Callable, Iterator
from pathlib import Path

import click
import torch
from torch import Tensor, nn

import robench
from robench import checkpoints, ops
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.tensors.devices import find_device


def fit(
    network: nn.Module,
    losses: Callable[[Tensor, int], Tensor],
    samples: int,
    *,
    epochs: int,
    batch: int,
    lr: float = 3e-3,
) -> Iterator[float]:
    """Train with Adam and one cycle of the rate, and yield each epoch's mean loss.

    Args:
        network: What learns. It is left in eval mode.
        losses: From some samples' indices, and the epoch, to the loss of each.
        samples: How many there are.
        epochs: Passes over them, each in a new order from torch's generator.
        batch: Samples in a step, at most.
        lr: The highest rate.
    """
    adam = torch.optim.Adam(network.parameters(), fused=True)
    steps = epochs * (batches := -(-samples // batch))
    # A rise of exactly one step would divide by zero.
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, lr, max(steps + 1, 20), pct_start=0.1)
    network.train()
    for epoch in range(epochs):
        total = 0.0
        for rows in torch.randperm(samples).tensor_split(batches):
            with ops.quick_training():
                errors = losses(rows, epoch)
            adam.zero_grad()
            errors.mean().backward()
            adam.step()
            schedule.step()
            total += float(errors.detach().sum())
        yield total / samples
    network.eval()


def train_to_file(
    train: Callable[[Dataset, int, torch.device], tuple[nn.Module, Iterator[float]]],
    dataset: str,
    out: Path,
    epochs: int,
    seed: int,
    device: str,
) -> None:
    """The body of a training command: report each epoch, and save the weights with a card.

    `train(data, epochs, device)` gives the network, and what `fit` returns for it.
    """
    if out.exists():
        raise RobenchError(f"{out} exists; choose another --out")
    data = robench.dataset(dataset)
    torch.manual_seed(seed)
    network, losses = train(data, epochs, find_device(device))
    for epoch, loss in enumerate(losses, 1):
        click.echo(f"epoch {epoch} of {epochs}: loss {loss:.4f}", err=True)
    # Matrices in float16 halve the file, and move no point by a visible amount.
    tensors = {k: v.half() if v.ndim > 1 else v for k, v in network.state_dict().items()}
    record = {"dataset": data.name, "epochs": epochs, "seed": seed, "loss": loss}
    checkpoints.save(out, tensors, classes=getattr(network, "classes", ()), training=record)
    click.echo(f"Wrote {out}.", err=True)
