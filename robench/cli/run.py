"""`robench run`."""

from functools import partial
from pathlib import Path
from typing import Any

import click
from click.exceptions import Exit

from robench.cli.running import run_and_print, stopping_cleanly
from robench.cli.shared import format_option, listed


@click.command()
@click.argument("suite", required=False)
@click.option(
    "-d",
    "--dataset",
    metavar="DATASET",
    help="The dataset's name or path, such as modelnet40-random or test.h5. See 'robench list "
    "datasets'.",
)
@click.option(
    "-v",
    "--victim",
    "victims",
    multiple=True,
    metavar="VICTIM",
    help="A classifier to attack, such as dgcnn or my_model.py:Net,weights=best.pt. May be "
    "repeated. See 'robench list victims'.",
)
@click.option(
    "-a",
    "--attack",
    "attacks",
    multiple=True,
    metavar="ATTACK",
    help="An attack to run, such as pgd or l3a:steps=100. May be repeated. See 'robench list "
    "attacks'.",
)
@click.option(
    "-f",
    "--defense",
    "defenses",
    multiple=True,
    metavar="DEFENSE",
    help="A defense to put before the victim, such as sor, srs:drop=200 or none. May be repeated. "
    "See 'robench list defenses'.",
)
@click.option(
    "-t",
    "--threat",
    "threats",
    multiple=True,
    metavar="THREAT",
    help="The limits that an attack must keep, such as l2=0.5,moved=300 or linf=0.1,queries=1000, "
    "or else unbounded. May be repeated.",
)
@click.option(
    "--targeted",
    is_flag=True,
    default=None,
    help="Count an attack as a success only if the victim predicts the sample's target class, "
    "which is a wrong class chosen by the seed.",
)
@click.option(
    "--adaptive",
    is_flag=True,
    default=None,
    help="Let each attack see the defense, and attack it together with the victim.",
)
@click.option(
    "--surrogate",
    "surrogates",
    multiple=True,
    metavar="VICTIM",
    help="Attack this network, such as pointnet, and measure how well the clouds transfer to the "
    "victims of -v. May be repeated.",
)
@click.option(
    "--trace",
    is_flag=True,
    default=None,
    help="Record each attack's steps and each moved point's effect, for 'robench report --figure'. "
    "This costs one forward pass for each moved point.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Use only N samples, such as 100, chosen in proportion to the classes' sizes.",
)
@click.option(
    "--ids",
    default="",
    metavar="ID,...",
    help="Use only the samples with these ids, such as chair_0890,lamp_0125.",
)
@click.option("--seed", type=int, help="The seed of all random numbers, such as 1.  [default: 0]")
@click.option(
    "--draws",
    type=click.IntRange(1),
    metavar="N",
    help="Classify each cloud N times, such as 15, and take the majority, if the defense or the "
    "victim is random.  [default: 5]",
)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    metavar="N",
    help="The number of samples, such as 8, that are attacked and stored together.  [default: 16; "
    "on a GPU as many as fit, up to 256]",
)
@click.option(
    "--device",
    default="auto",
    show_default=True,
    help="The device to compute on, such as cpu, cuda, cuda:1 or mps. With auto it is CUDA where "
    "there is a GPU.",
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="The number of worker processes, such as 4.  [default: in a long run, one for each core "
    "or GPU]",
)
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Compute on the workers of the Dask scheduler at this address, such as tcp://HOST:8786.",
)
@click.option(
    "--shard",
    metavar="I/N",
    help="Do only part I of N, such as 2/8, counted from 1. 'robench merge' joins the parts.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Show the cells, how much of each is stored and an estimate of the time, and store "
    "nothing.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder to store the run in, such as runs/mine. Results that it holds are not "
    "computed again.  [default: runs/default]",
    default=Path("runs/default"),
)
@format_option
@click.option(
    "--pdb", is_flag=True, help="Open the Python debugger where a component raises an error."
)
def run(ids: str, out: Path, format_name: str, dry_run: bool, **choices: Any) -> None:
    """Run every attack on every victim, and judge it under every defense.

    A component is written NAME or NAME:KEY=VALUE,KEY=VALUE; `robench list` shows the names. SUITE
    is a suite's name or TOML file, whose choices the options replace. With no suite and no -v, -a
    or -f, it runs the suite `quick`.

    \b
    Example:
      robench run -d test.h5 --limit 50 -t l2=0.5 -v dgcnn -a pgd -f none -f sor
    """
    from robench.api import run as run_matrix

    if not dry_run:
        work = partial(run_matrix, **choices)
        return run_and_print(work, ids, out, format_name, shard=bool(choices["shard"]))
    with stopping_cleanly("Stopped."):
        forecast = run_matrix(dry_run=True, ids=listed(ids), out=out, **choices)
    click.echo(forecast.render(format_name).encode(), nl=False)
    raise Exit(1 if forecast.failures else 0)
