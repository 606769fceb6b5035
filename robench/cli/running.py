"""What the commands that fill a run folder have in common."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from robench.cli.shared import listed, print_results

if TYPE_CHECKING:
    from robench.reports.results import Results


def run_and_print(work: Callable[..., "Results"], ids: str, out: Path, format_name: str) -> None:
    """Call `work(ids=..., out=...)`, print its results, and exit with 1 if a cell failed."""
    try:
        # Whatever a plugin prints is not the result.
        with redirect_stdout(sys.stderr):
            results = work(ids=listed(ids), out=out)
    except KeyboardInterrupt:
        click.echo("\nStopped. Finished blocks are kept: the same command goes on.", err=True)
        sys.exit(130)
    print_results(results, format_name)
    click.echo(f"Kept in {out}: see `robench report {out}`.", err=True)
    if results.failures:
        sys.exit(1)
