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
    metavar="VICTIM",
    help="A victim to train, such as pointnet or my_model.py:Net. It starts from scratch, unless "
    "it is given weights, as in pointnet:weights=shipped.",
)
@click.option(
    "-f",
    "--defense",
    metavar="DEFENSE",
    help="A defense whose network to train, such as dup-net.",
)
@click.option(
    "-a", "--attack", metavar="ATTACK", help="An attack whose network to train, such as advpc."
)
@click.option(
    "-d",
    "--dataset",
    metavar="DATASET",
    help="The training data, such as modelnet40-random or train.h5. Its train split is used unless "
    "you name another. A victim needs this option; a defense or an attack may have a default.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The checkpoint to write, such as mine.safetensors.  [default: NAME.safetensors]",
)
@click.option(
    "--test",
    metavar="DATASET",
    help="The data to measure a victim's accuracy on, such as test.h5. Without it, a tenth of the "
    "training data is held out.",
)
@click.option(
    "--epochs",
    type=click.IntRange(1),
    metavar="N",
    help="The number of passes over the data, such as 20. The default for a victim is 100.",
)
@click.option(
    "--batch-size",
    type=click.IntRange(2),
    metavar="N",
    help="The number of samples in a step, such as 16. The default for a victim is 48.",
)
@click.option(
    "--lr",
    type=float,
    metavar="RATE",
    help="The peak learning rate, such as 5e-4. The default for a victim is 0.0015.",
)
@click.option(
    "--points",
    type=click.IntRange(1),
    metavar="N",
    help="Train a victim on N random points of each cloud, such as 256, which is faster. The last "
    "fifth of the steps uses whole clouds.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Use only N samples of the training data, such as 1000, in proportion to class size.",
)
@click.option(
    "--adversarial",
    metavar="THREAT",
    help="Train a victim adversarially, with PGD under a threat such as linf=0.05.",
)
@click.option(
    "--attack-steps",
    type=click.IntRange(1),
    default=7,
    metavar="N",
    help="The number of PGD steps on each batch of adversarial training, such as 3.",
)
@click.option(
    "--seed",
    default=0,
    metavar="N",
    help="The seed of the initial weights and of every random draw, such as 1.",
)
@click.option(
    "--device",
    default="auto",
    metavar="DEVICE",
    help="The device to train on, such as cpu, cuda or cuda:1. 'auto' takes a GPU if there is one.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Replace an existing checkpoint, or the saved state of a different run, for example "
    "after you change --lr.",
)
def train(**choices: Any) -> None:
    """Train a victim, or the network of a defense or an attack.

    Give one of -v, -f and -a. A defense or an attack has its own defaults for the dataset, the
    epochs, the batch size and the learning rate. If the run is interrupted, the same command
    resumes it.

    \b
    Examples:
      robench train -v pointnet2:radius=0.1 -d train.h5 --test test.h5 --out mine.safetensors
      robench train -f dup-net
      robench train -a advpc -d train.h5
    """
    from robench.training import command

    try:
        # Only the result goes to standard output, whatever a plugin prints.
        with redirect_stdout(sys.stderr):
            trained = command.train(**choices)
    except KeyboardInterrupt:
        click.echo("\nStopped. The same command resumes from the last saved state.", err=True)
        raise Exit(130) from None
    click.echo(str(trained))
