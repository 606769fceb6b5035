"""What the commands that fill a run folder have in common."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.exceptions import Exit

from robench.cli.shared import listed, print_results

if TYPE_CHECKING:
    from robench.runs import Results


def run_and_print(
    work: Callable[..., "Results"], ids: str, out: Path, format_name: str, *, shard: bool = False
) -> None:
    """Call `work(ids=..., out=...)`, print its results, and exit."""
    with stopping_cleanly():
        results = work(ids=listed(ids), out=out)
    print_and_exit(results, out, format_name, shard=shard)


@contextmanager
def stopping_cleanly(
    message: str = "Stopped. Finished blocks are kept: the same command goes on.",
) -> Iterator[None]:
    """Keep standard output free for the result, and print the message if Ctrl-C is pressed."""
    try:
        # Whatever a plugin prints is not the result.
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        click.echo(f"\n{message}", err=True)
        raise Exit(130) from None


def print_and_exit(results: "Results", out: Path, format_name: str, *, shard: bool = False) -> None:
    """The exit status is 1 if a cell failed or, unless this is a shard, is unfinished."""
    print_results(results, format_name)
    click.echo(f"Saved. To see the clouds: robench report {out} --to report.html", err=True)
    # Not from `table()`, which would import pandas.
    unfinished = any(row["status"] == "unfinished" for row in json.loads(results.render("json")))
    if results.failures or (unfinished and not shard):
        raise Exit(1)
