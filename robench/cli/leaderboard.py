"""`robench submit`, `verify` and `publish`."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
from click.exceptions import Exit

from robench.base.escaping import printable
from robench.base.words import counted
from robench.cli.report import PICKS, picking

_FOLDER = click.Path(file_okay=False, path_type=Path)

_board = click.argument("board", metavar="BOARD", type=click.Path(path_type=Path))
_evidence = click.option(
    "--evidence",
    type=_FOLDER,
    metavar="DIR",
    help="The folder of attacked clouds.  [default: BOARD/evidence]",
)


def _supplies(*, short: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The options that hand in what no registered name finds."""

    def add(command: Callable[..., Any]) -> Callable[..., Any]:
        for kind in ("defense", "victim", "dataset"):
            flags = [*PICKS[kind] * short, f"--use-{kind}", f"{kind}s"]
            text = f"A {kind} that needs a file, written as for `run`. Repeats."
            command = click.option(*flags, multiple=True, metavar=kind.upper(), help=text)(command)
        return command

    return add


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")


@click.command()
@click.argument("runs", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--name", required=True, help="Who or what submits.")
@click.option("--to", required=True, type=_FOLDER, metavar="BOARD", help="The board's folder.")
@click.option("--paper", default="", metavar="URL", help="A link to the paper.")
@click.option("--code", default="", metavar="URL", help="A link to the code.")
@picking
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Take only the first N samples of each cell, to join a smaller board.",
)
@_evidence
@click.option("--evidence-url", default="", metavar="URL", help="Where others will find those.")
@_supplies(short=False)
@click.option("--replace", is_flag=True, help="Remove every other entry of this name.")
@click.option("--own", is_flag=True, help="You keep the board: record these as your own run.")
def submit(**options: Any) -> None:
    """Make a leaderboard entry of each finished cell of some runs.

    An entry is a small JSON file with a verdict for each sample. Its attacked clouds, the evidence,
    go to a folder that git ignores. An entry of the same name and cell is replaced.
    """
    from robench.leaderboard.submitting import submit as submit_runs

    only = {kind: options.pop(kind) for kind in PICKS}
    with redirect_stdout(sys.stderr):
        files = submit_runs(only=only, **options)
    click.echo(printable(f"Wrote {_entries(len(files))} to {files[0].parent}."))


@click.command()
@_board
@_evidence
@click.option(
    "--replay/--no-replay",
    default=True,
    help="Have the referee judge the evidence again, where it is at hand.  [default: replay]",
)
@click.option(
    "--only",
    "files",
    multiple=True,
    metavar="TEXT",
    help="Replay only the entries with this in the name of their file. Repeats.",
)
@click.option(
    "--rerun",
    type=click.IntRange(4),
    metavar="N",
    help="Run the ranking attack again on N samples that are said to withstand it.",
)
@_supplies(short=True)
@click.option("--record", is_flag=True, help="You keep the board: record what was replayed.")
@click.option("--strict", is_flag=True, help="Fail if an entry was not replayed.")
@click.option(
    "--base",
    type=_FOLDER,
    metavar="DIR",
    help="The board before a pull request, which may only add entries.",
)
@click.option("--device", default="auto", show_default=True, help="cpu, cuda, cuda:1 or auto.")
def verify(strict: bool, **options: Any) -> None:
    """Check a leaderboard's entries.

    Each entry's format, suite and rates are checked. With its evidence, the referee also checks the
    clouds against the threat and classifies them again. No entry can make it run code.
    """
    from robench.leaderboard.verifying import verify as verify_board

    with redirect_stdout(sys.stderr):
        found = verify_board(**options)
    for problem in found.problems:
        click.echo(f"FAILED {problem}")
    for reason, count in Counter(found.not_replayed.values()).items():
        if options["replay"]:
            click.echo(printable(f"Not replayed ({_entries(count)}): {reason}."))
    failed = len({problem.file for problem in found.problems})
    counts = len(found.replayed), len(found.not_replayed), failed
    click.echo("{:,} replayed, {:,} consistent but not replayed, {:,} failed.".format(*counts))
    if failed or (strict and found.not_replayed):
        raise Exit(1)


@click.command()
@_board
@click.option("--out", type=_FOLDER, metavar="SITE", help="Build the site in this folder.")
@click.option("--title", default="robench leaderboard", show_default=True, help="The site's name.")
@click.option("--tables", is_flag=True, help="Write the boards as Markdown to BOARD/tables.")
@click.option(
    "--readme",
    "readmes",
    multiple=True,
    type=click.Path(dir_okay=False, exists=True, path_type=Path),
    metavar="FILE",
    help="Put the headline table between this file's lines <!-- leaderboard --> and "
    "<!-- /leaderboard -->. Repeats.",
)
@click.option("--check", is_flag=True, help="Write nothing; fail if --tables or --readme would.")
def publish(**options: Any) -> None:
    """Build a leaderboard's static site, with its tables as Markdown, CSV and LaTeX too."""
    from robench.leaderboard.publishing import publish as publish_board

    changed = publish_board(**options)
    for path in changed:
        click.echo(printable(f"{'Out of date:' if options['check'] else 'Wrote'} {path}"))
    if changed and options["check"]:
        raise Exit(1)
