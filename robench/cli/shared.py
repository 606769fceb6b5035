"""What several commands have in common."""

import sys
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from robench.runs import Results

format_option = click.option(
    "--format",
    "format_name",
    type=click.Choice(["table", "json", "csv", "md", "latex"], case_sensitive=False),
    default="table",
    show_default=True,
    help="The format to print the result in, such as csv.",
)


def listed(text: str) -> list[str]:
    """The names in `a,b`."""
    return [name.strip() for name in text.split(",") if name.strip()]


def print_results(
    results: "Results", format_name: str, *, samples: bool = False, **figures: Any
) -> None:
    if format_name == "table" and sys.stdout.isatty() and not samples:
        results.show(**figures)
    else:
        # As bytes, since a pipe's encoding may lack the table's rules.
        click.echo(results.render(format_name, samples=samples, **figures).encode(), nl=False)
