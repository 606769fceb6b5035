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
    help="The folder of the attacked clouds, such as /data/evidence.  [default: BOARD/evidence]",
)


def _use_options(purpose: str, *, short: bool) -> Callable[..., Any]:
    """The options that supply the data and components which no registered name finds."""
    examples = {
        "defense": "dup-net:weights=mine.safetensors",
        "victim": "pointnet:weights=best.pt",
        "dataset": "data/test.h5",
    }

    def add(command: Callable[..., Any]) -> Callable[..., Any]:
        for kind, example in examples.items():
            flags = [*PICKS[kind][0] * short, f"--use-{kind}", f"{kind}s"]
            text = f"Supply a {kind} {purpose}, such as {example}. May be repeated."
            command = click.option(*flags, multiple=True, metavar=kind.upper(), help=text)(command)
        return command

    return add


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")


@click.command()
@click.argument("runs", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--name", required=True, help="The name to submit under, such as 'My lab'.")
@click.option(
    "--to",
    required=True,
    type=_FOLDER,
    metavar="BOARD",
    help="The leaderboard's folder, such as leaderboards.",
)
@click.option(
    "--paper", default="", metavar="URL", help="Link to a paper, such as https://example.org/paper."
)
@click.option(
    "--code", default="", metavar="URL", help="Link to the code, such as https://example.org/code."
)
@picking
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Submit only the first N samples, such as --limit 100 to join a board of 100.",
)
@_evidence
@click.option(
    "--evidence-url",
    default="",
    metavar="URL",
    help="Say where others can download the attacked clouds, such as https://example.org/clouds.",
)
@_use_options("of a run by robench 0.3.0 or earlier", short=False)
@click.option(
    "--replace",
    is_flag=True,
    help="Remove every other entry of this name, such as those of an earlier run.",
)
@click.option(
    "--own",
    is_flag=True,
    help="As the board's maintainer, record that you ran these yourself, as for baselines.",
)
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
    help="Classify the attacked clouds again where they are available. --no-replay needs neither "
    "data nor torch, as for a pull request.  [default: replay]",
)
@click.option(
    "--only",
    "files",
    multiple=True,
    metavar="TEXT",
    help="Replay only the entries whose file name contains this, such as --only by-my-lab. May be "
    "repeated.",
)
@click.option(
    "--rerun",
    type=click.IntRange(4),
    metavar="N",
    help="Run the ranking attack again on N samples that are said to withstand it, such as "
    "--rerun 16.",
)
@_use_options("that an entry needs", short=True)
@click.option(
    "--record",
    is_flag=True,
    help="As the board's maintainer, record what was replayed, such as after a merge.",
)
@click.option(
    "--strict",
    is_flag=True,
    help="Fail if an entry was not replayed, such as for lack of its clouds.",
)
@click.option(
    "--base",
    type=_FOLDER,
    metavar="DIR",
    help="Compare with the board before a pull request, such as main/leaderboards, and fail unless "
    "entries were only added.",
)
@click.option(
    "--device",
    default="auto",
    show_default=True,
    help="Replay on this device, such as cpu, cuda or cuda:1.",
)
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
@click.option(
    "--out", type=_FOLDER, metavar="SITE", help="Build the site in this folder, such as site."
)
@click.option(
    "--title",
    default="robench leaderboard",
    show_default=True,
    help="The name of the site, such as 'Our results'.",
)
@click.option(
    "--tables",
    is_flag=True,
    help="Write each board as Markdown to BOARD/tables, such as for reading on GitHub.",
)
@click.option(
    "--readme",
    "readmes",
    multiple=True,
    type=click.Path(dir_okay=False, exists=True, path_type=Path),
    metavar="FILE",
    help="Put the headline table into this file, such as README.md, between its lines "
    "<!-- leaderboard --> and <!-- /leaderboard -->. May be repeated.",
)
@click.option(
    "--check",
    is_flag=True,
    help="Write nothing, and fail if --tables or --readme is out of date, such as in CI.",
)
def publish(**options: Any) -> None:
    """Build a leaderboard's static site, with its tables as Markdown, CSV and LaTeX too."""
    from robench.leaderboard.publishing import publish as publish_board

    changed = publish_board(**options)
    for path in changed:
        click.echo(printable(f"{'Out of date:' if options['check'] else 'Wrote'} {path}"))
    if changed and options["check"]:
        raise Exit(1)
