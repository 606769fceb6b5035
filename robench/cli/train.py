"""`robench train`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
from click.exceptions import Exit


@click.command(context_settings={"show_default": True})
@click.option(
    "-v",
    "--victim",
    required=True,
    metavar="VICTIM",
    help="A name, or my_model.py:Net. From scratch, unless given weights=FILE or weights=shipped.",
)
@click.option(
    "-d",
    "--dataset",
    required=True,
    metavar="DATASET",
    help="A dataset's name, or a path. Its split is train unless you say otherwise.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The .safetensors file to write.",
)
@click.option(
    "--test",
    metavar="DATASET",
    help="The data for the card's accuracy. Without it, a tenth of -d is held out.",
)
@click.option(
    "--epochs", type=click.IntRange(1), default=100, metavar="N", help="Passes over the data."
)
@click.option(
    "--batch-size", type=click.IntRange(2), default=48, metavar="N", help="Samples in one step."
)
@click.option("--lr", type=float, default=1.5e-3, metavar="RATE", help="The highest learning rate.")
@click.option(
    "--points",
    type=click.IntRange(1),
    metavar="N",
    help="Train on N random points of each cloud, but for the last fifth of the steps.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Take N samples of -d, in proportion to class size.",
)
@click.option(
    "--adversarial", metavar="THREAT", help="Train on PGD's clouds under it, such as linf=0.05."
)
@click.option(
    "--attack-steps", type=click.IntRange(1), default=7, metavar="N", help="PGD's steps on a batch."
)
@click.option("--seed", default=0, help="Decides the first weights and every random draw.")
@click.option("--device", default="auto", help="cpu, cuda, cuda:1 or auto.")
@click.option(
    "--force", is_flag=True, help="Replace a checkpoint, or the saved state of a different run."
)
def train(**choices: Any) -> None:
    """Train a victim, and write a checkpoint that -v VICTIM:weights=FILE loads.

    If it is stopped, the same command goes on from the last saved state.

    \b
    Example:
      robench train -v pointnet2:radius=0.1 -d train.h5 --test test.h5 --out mine.safetensors
    """
    from robench.training.command import train as train_victim

    try:
        # Whatever a plugin prints is not the result.
        with redirect_stdout(sys.stderr):
            trained = train_victim(**choices)
    except KeyboardInterrupt:
        click.echo("\nStopped. The same command goes on from the last saved state.", err=True)
        raise Exit(130) from None
    click.echo(str(trained))
