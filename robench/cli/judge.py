"""`robench judge`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from robench.cli.run import run
from robench.cli.running import run_and_print

_AS_IN_RUN = "dataset victims defenses threats limit ids seed draws device out format_name"
_PATH = click.Path(path_type=Path)


@click.command(params=[each for each in run.params if each.name in _AS_IN_RUN.split()])
@click.argument("clouds", type=_PATH)
@click.option(
    "--clean",
    type=_PATH,
    metavar="FILE",
    help="The clean clouds, such as clean.npy, if they are not the dataset's. -d then only names "
    "the classes.",
)
@click.option(
    "--labels",
    type=_PATH,
    metavar="FILE",
    help="The labels of --clean, such as labels.npy, if that file has none.",
)
@click.option(
    "--up",
    type=click.Choice(["x", "y", "z"], case_sensitive=False),
    help="The axis that is up in CLOUDS and --clean, such as y. It is detected when the clean "
    "clouds are the dataset's.",
)
@click.option(
    "--mirrored/--no-mirrored",
    default=None,
    help="Say whether CLOUDS and --clean are mirror images, as in '--up y --mirrored' for the "
    "papers' ModelNet files. It is detected when the clean clouds are the dataset's.",
)
@click.option(
    "--points",
    type=click.IntRange(1),
    metavar="N",
    help="Say that the attack started from the first N points of each clean cloud, such as 1024.",
)
@click.option(
    "--normalise/--no-normalise",
    default=None,
    help="Say whether the attack's code centred and scaled the clean clouds again.",
)
@click.option(
    "--trust-order",
    is_flag=True,
    help="Match clouds to samples by id, or else by position, when their points do not show which "
    "sample they came from.",
)
@click.option(
    "--name", help="The attack's name in tables, such as geoa3.  [default: the file's name]"
)
def judge(clouds: Path, ids: str, out: Path, format_name: str, **choices: Any) -> None:
    """Score clouds that other code made, under the same referee.

    CLOUDS is a .h5, .npz or .npy file, or a folder of .ply files. Each cloud's sample and frame are
    found from its points, so a subset or another order is fine.

    \b
    Example:
      robench judge adv.npz -d test.h5 -t l2=0.5 -v dgcnn -f none -f sor
    """
    from robench.external.command import judge as judge_clouds

    run_and_print(partial(judge_clouds, clouds, **choices), ids, out, format_name)
