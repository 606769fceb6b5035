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
@click.option("-d", "--dataset", metavar="DATASET", help="A dataset's name, or a path.")
@click.option(
    "-v",
    "--victim",
    "victims",
    multiple=True,
    metavar="VICTIM",
    help="A name, or my_model.py:Net,weights=FILE. Repeats.",
)
@click.option("-a", "--attack", "attacks", multiple=True, metavar="ATTACK", help="Repeats.")
@click.option("-f", "--defense", "defenses", multiple=True, metavar="DEFENSE", help="Repeats.")
@click.option(
    "-t",
    "--threat",
    "threats",
    multiple=True,
    metavar="THREAT",
    help="Limits that all hold, such as l2=0.5,moved=300 or linf=0.1,queries=1000; or "
    "unbounded. Repeats.",
)
@click.option(
    "--targeted",
    is_flag=True,
    default=None,
    help="A success must reach the sample's target: a wrong class that follows from the seed.",
)
@click.option(
    "--adaptive",
    is_flag=True,
    default=None,
    help="Make each attack on the defense and the victim together.",
)
@click.option(
    "--surrogate",
    "surrogates",
    multiple=True,
    metavar="VICTIM",
    help="Make the attacks on this victim, and judge them on those of -v. Repeats.",
)
@click.option(
    "--trace",
    is_flag=True,
    default=None,
    help="Record what `report --figure` needs. It costs a pass for each moved point.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Take N samples, in proportion to class size.",
)
@click.option("--ids", default="", metavar="ID,...", help="Take these samples.")
@click.option("--seed", type=int, help="Decides every random draw.  [default: 0]")
@click.option(
    "--draws",
    type=click.IntRange(1),
    metavar="N",
    help="Judge a random pipeline by the majority of N draws.  [default: 5]",
)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    metavar="N",
    help="Samples in one call of an attack, and in one stored block.  [default: 16; on a GPU as "
    "many as fit, up to 256]",
)
@click.option("--device", default="auto", show_default=True, help="cpu, cuda, cuda:1, mps or auto.")
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="Work in N processes.  [default: in a long run, one for each core or GPU]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask scheduler's workers.")
@click.option(
    "--shard", metavar="I/N", help="Do part I of N, counted from 1; `merge` joins the parts."
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Store nothing: show the cells, what is stored already and an estimate of the time.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The run folder. What it holds is not computed again.  [default: runs/default]",
    default=Path("runs/default"),
)
@format_option
@click.option("--pdb", is_flag=True, help="Open the debugger where a component fails.")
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
