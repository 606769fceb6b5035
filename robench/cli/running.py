"""What the commands that fill a run folder have in common."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from robench.cli.shared import listed, print_results

if TYPE_CHECKING:
    from robench.reports.results import Results


def run_and_print(work: Callable[..., "Results"], ids: str, out: Path, format_name: str) -> None:
    """Call `work(ids=..., out=...)`, print its results, and exit with 1 if a cell failed."""
    with stopping_cleanly():
        results = work(ids=listed(ids), out=out)
    print_and_exit(results, out, format_name)


@contextmanager
def stopping_cleanly(
    farewell: str = "Stopped. Finished blocks are kept: the same command goes on.",
) -> Iterator[None]:
    """Work that leaves standard output to its result, and that Ctrl-C ends in one line."""
    try:
        # Whatever a plugin prints is not the result.
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        click.echo(f"\n{farewell}", err=True)
        sys.exit(130)


def print_and_exit(results: "Results", out: Path, format_name: str) -> None:
    print_results(results, format_name)
    click.echo(f"Kept in {out}: see `robench report {out}`.", err=True)
    if results.failures:
        sys.exit(1)
