"""`robench plugin new` and `robench plugin check`."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from textwrap import indent

import click
from click.exceptions import Exit

from robench.plugin_dev.scaffold import KINDS

_COLOURS = {"ok": "green", "skipped": "yellow", "FAILED": "red"}
_KIND = click.Choice(KINDS, case_sensitive=False)


@click.group()
def plugin() -> None:
    """Start a plugin of your own, and check it."""


@plugin.command()
@click.argument("name")
@click.option(
    "--kind",
    type=_KIND,
    default="attack",
    show_default=True,
    help="The kind of component to write, such as defense.",
)
@click.option(
    "--to",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to create, such as plugins/mine. It must not exist.  [default: NAME]",
)
def new(name: str, kind: str, to: Path | None) -> None:
    """Write an installable package with a working component and its test."""
    from robench.plugin_dev.scaffold.package import write_package

    folder = to or Path(name)
    source = write_package(name, kind, folder)
    # Without a slash, pip would look the name up in its index.
    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    click.echo(f"Wrote {folder}; the {kind} is in {source}. Next:")
    click.echo(f"  pip install -e {place}\n  robench plugin check {name}")


@plugin.command()
@click.argument("name")
@click.option(
    "--kind",
    type=_KIND,
    help="The component's kind, such as victim. It is needed for a file, or if several kinds have "
    "this name.",
)
def check(name: str, kind: str | None) -> None:
    """Check that a component keeps robench's contract.

    NAME may have options, as in my-attack:steps=5. The exit status is 1 if a check fails.
    """
    from robench.plugin_dev.checks import CHECKS, run_check, trial_of
    from robench.plugin_dev.trials import CheckFailedError, NotCheckedError

    with redirect_stdout(sys.stderr):
        trial = trial_of(name, kind)
    failed = False
    for title in CHECKS[trial.kind]:
        verdict, detail = "ok", ""
        try:
            with redirect_stdout(sys.stderr):
                run_check(trial, title)
        except NotCheckedError as error:
            verdict, detail = "skipped", str(error)
        except CheckFailedError as error:
            verdict, detail, failed = "FAILED", str(error), True
        click.echo(click.style(f"{verdict:8}", fg=_COLOURS[verdict]) + title)
        if detail:
            click.echo(indent(detail, " " * 10))
    if failed:
        raise Exit(1)
