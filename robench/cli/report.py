"""`robench report` and `robench export`: reading a run folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from robench.base.choices import Across, FigureName, Format
from robench.base.words import counted
from robench.cli.shared import listed, print_results

# For each name of a cell, its short option and an example.
PICKS = {
    "dataset": (["-d"], "shapes"),
    "victim": (["-v"], "pointnet"),
    "attack": (["-a"], "pgd or pgd:steps=5"),
    "defense": (["-f"], "sor or sor:k=2"),
    "threat": (["-t"], "l2=0.25"),
    "mode": ([], "adaptive"),
    "surrogate": ([], "dgcnn"),
}


def picking(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that pick some of a run's cells."""
    for kind, (short, example) in reversed(PICKS.items()):
        text = f"Use only the results of this {kind}, such as {example}. May be repeated."
        option = click.option(*short, f"--{kind}", multiple=True, metavar="NAME", help=text)
        command = option(command)
    return command


_run_folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))


@click.command()
@_run_folder
@picking
@click.option(
    "--view",
    metavar="NAME",
    help="Show one view of the results, such as --view attacks. The views are attacks, models, "
    "matrix, budgets, transfer, classes and cells, and across and mce with the options below.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(get_args(Format), case_sensitive=False),
    default="table",
    show_default=True,
    help="Print the report in this format, such as --format csv. html is one page with every view "
    "and some of the clouds.",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="Show this field of the JSON report in place of the usual ones, such as --column "
    "median_linf. May be repeated.",
)
@click.option(
    "--samples", is_flag=True, help="Give a row for each sample, as in --samples --format csv."
)
@click.option(
    "--by-class", is_flag=True, help="Split each result by class, such as chair and table."
)
@click.option(
    "--defenses",
    is_flag=True,
    help="Rank the victims and defenses by their worst case, as --view models does.",
)
@click.option(
    "--time", is_flag=True, help="Add the attack's time for one sample, such as 35 milliseconds."
)
@click.option(
    "--across",
    type=click.Choice(get_args(Across)),
    help="Show the success rate, or each --column, with a column for each value of this name, "
    "such as --across attack.",
)
@click.option(
    "--mce",
    metavar="VICTIM",
    help="Show the mean corruption error relative to this victim, such as --mce dgcnn.",
)
@click.option(
    "--figure",
    type=click.Choice(get_args(FigureName)),
    help="Draw this figure, as in --figure clouds --to clouds.png. convergence and displacement "
    "need a run with --trace.",
)
@click.option(
    "--ids",
    default="",
    metavar="ID,...",
    help="Use these samples in a --figure or in the html page, such as --ids 3,17.",
)
@click.option(
    "--against",
    metavar="NAME",
    help="Plot the success rate, or the --column, against this option or limit, as in --against "
    "steps --to plot.png. With --figure budget, it names the distance.",
)
@click.option(
    "--to",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write to this file, such as report.html. A report may be .txt, .json, .csv, .md, .tex or "
    ".html, and a plot .png, .svg or .pdf.",
)
def report(
    folder: Path,
    format_name: str,
    by_class: bool,
    against: str | None,
    figure: FigureName | None,
    ids: str,
    to: Path | None,
    **options: Any,
) -> None:
    """Print or plot the results that a run folder holds."""
    from robench.render.formats import SUFFIXES
    from robench.runs import load

    results = load(folder).only(**{kind: options.pop(kind) for kind in PICKS})
    results = results.by_class() if by_class else results
    if to:
        if format_name not in ("table", SUFFIXES.get(to.suffix.lower())):
            raise click.UsageError(
                "--to takes the format from the file's suffix; leave --format out"
            )
        results.save(to, against=against, figure=figure, ids=listed(ids), **options)
    elif against or figure:
        raise click.UsageError("a plot needs a file: add --to plot.png")
    elif ids:
        click.echo(results.render(format_name, ids=listed(ids), **options).encode(), nl=False)
    else:
        print_results(results, format_name, **options)


@click.command()
@_run_folder
@picking
@click.option(
    "--to",
    required=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Write to this .h5 or .npz file, such as clouds.h5, or to this folder of .ply files.",
)
@click.option("--force", is_flag=True, help="Overwrite what is there, such as an earlier export.")
def export(folder: Path, to: Path, force: bool, **names: Any) -> None:
    """Write a run's attacked clouds to files.

    Each row has data, clean, label, id and count (the rows of data that exist), and names the
    victim, attack and threat that made it.
    """
    from robench.runs import load

    count = load(folder).only(**names).export(to, overwrite=force)
    click.echo(f"Wrote {counted(count, 'cloud')}.", err=True)
