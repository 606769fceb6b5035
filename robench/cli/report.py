"""`robench report` and `robench export`: reading a run folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from robench.cli.shared import format_option, print_results

_FLAGS = {"dataset": "-d", "victim": "-v", "attack": "-a", "defense": "-f", "threat": "-t"}


def _run_folder(command: Callable[..., Any]) -> Callable[..., Any]:
    """The folder, and the options that pick some of its cells."""
    for kind, flag in reversed(_FLAGS.items()):
        text = f"Only this {kind}, as the table names it. Repeats."
        command = click.option(flag, f"--{kind}", multiple=True, metavar="NAME", help=text)(command)
    return click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))(command)


@click.command()
@_run_folder
@format_option
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="Show this figure, named as in JSON, in place of the usual ones. Repeats.",
)
@click.option("--samples", is_flag=True, help="A row for each sample (json and csv).")
def report(
    folder: Path, format_name: str, columns: tuple[str, ...], samples: bool, **names: Any
) -> None:
    """Print the results that a run folder holds."""
    from robench.reports.results import load

    print_results(load(folder).only(**names), format_name, columns, samples=samples)


@click.command()
@_run_folder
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
    click.echo(f"Wrote {count} clouds.", err=True)
