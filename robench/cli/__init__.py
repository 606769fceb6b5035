"""The command line. Each command imports what it needs when it runs, to keep `--help` instant."""

from pathlib import Path
from typing import Any

import click

from robench.cli.browse import describe, list_components
from robench.cli.report import export, report
from robench.cli.run import run
from robench.errors import RobenchError, did_you_mean


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RobenchError as error:
            raise _BadInput(str(error)) from None
        except OSError as error:
            if not error.filename:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}") from None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if not ctx.resilient_parsing and not self.get_command(ctx, args[0]):
            ctx.fail(
                f"unknown command '{args[0]}' {did_you_mean(args[0], self.list_commands(ctx))}"
            )
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="robench")
@click.option(
    "--plugin",
    "plugin_files",
    multiple=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Load a Python file as a plugin. Repeats.",
)
def main(plugin_files: tuple[Path, ...]) -> None:
    """The adversarial robustness benchmark for 3D point-cloud classifiers.

    Start with `robench run`, which needs no arguments.
    """


for command in (run, report, export, list_components, describe):
    main.add_command(command)
