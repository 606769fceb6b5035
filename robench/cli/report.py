"""`robench report` and `robench export`: reading a run folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from robench.base.choices import Across, FigureName, Format
from robench.base.words import counted
from robench.cli.shared import listed, print_results

PICKS = {
    "dataset": ["-d"],
    "victim": ["-v"],
    "attack": ["-a"],
    "defense": ["-f"],
    "threat": ["-t"],
    "mode": [],
    "surrogate": [],
}


def picking(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that pick some of a run's cells."""
    for kind, short in reversed(PICKS.items()):
        text = f"Only this {kind}, by its label, name or options. Repeats."
        command = click.option(*short, f"--{kind}", multiple=True, metavar="NAME", help=text)(
            command
        )
    return command


_run_folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))


@click.command()
@_run_folder
@picking
@click.option(
    "--format",
    "format_name",
    type=click.Choice(get_args(Format), case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result; html is one page, with clouds to turn.",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="Show this figure, named as in JSON, in place of the usual ones. Repeats.",
)
@click.option("--samples", is_flag=True, help="A row for each sample (json and csv).")
@click.option("--by-class", is_flag=True, help="Split each cell by the samples' class.")
@click.option(
    "--defenses",
    is_flag=True,
    help="Only the table of victims and defenses, by their worst case; also as json or csv.",
)
@click.option("--time", is_flag=True, help="Show the attack's time for one sample too.")
@click.option(
    "--across",
    type=click.Choice(get_args(Across)),
    help="Show the success rate, or each --column, with a column for each of these.",
)
@click.option(
    "--mce",
    metavar="VICTIM",
    help="Show each attack's error over its levels, relative to this victim's, and their mean.",
)
@click.option(
    "--figure",
    type=click.Choice(get_args(FigureName)),
    help="Draw this figure. Needs --to; convergence and displacement need `run --trace`.",
)
@click.option("--ids", default="", metavar="ID,...", help="The samples of a --figure, or of html.")
@click.option(
    "--against",
    metavar="NAME",
    help="Plot the success rate, or the --column, against this option or limit; or name "
    "the distance of --figure budget. Needs --to.",
)
@click.option(
    "--to",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a .txt, .json, .csv, .md, .tex or .html file, or a plot as .png, .svg or .pdf.",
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
    from robench.reports.results import TEXT_SUFFIXES, load

    results = load(folder).only(**{kind: options.pop(kind) for kind in PICKS})
    results = results.by_class() if by_class else results
    if to:
        if format_name not in ("table", TEXT_SUFFIXES.get(to.suffix.lower())):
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
    help="A .h5 or .npz file, or a folder for .ply files.",
)
@click.option("--force", is_flag=True, help="Overwrite what is there.")
def export(folder: Path, to: Path, force: bool, **names: Any) -> None:
    """Write a run's attacked clouds to files.

    Each row has data, clean, label, id and count (the rows of data that exist), and names the
    victim, attack and threat that made it.
    """
    from robench.reports.results import load

    count = load(folder).only(**names).export(to, overwrite=force)
    click.echo(f"Wrote {counted(count, 'cloud')}.", err=True)
