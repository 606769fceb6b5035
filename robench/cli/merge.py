"""`robench merge`."""

from pathlib import Path

import click

from robench.cli.running import print_and_exit, stopping_cleanly
from robench.cli.shared import format_option


@click.command()
@click.argument(
    "folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder to store the joined run in, such as runs/whole.",
)
@format_option
def merge(folders: tuple[Path, ...], out: Path, format_name: str) -> None:
    """Join the folders that `run --shard` made into one run.

    A shard that is missing, unfinished, given twice or of another command is named, and then
    nothing is written.

    \b
    Example:
      robench merge runs/shard-* --out runs/whole
    """
    from robench.runs import merge as merge_folders

    with stopping_cleanly():
        results = merge_folders(folders, out)
    print_and_exit(results, out, format_name)
