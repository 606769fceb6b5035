"""The command line. Each command imports what it needs when it runs, to keep `--help` instant."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from robench.base.errors import RobenchError, did_you_mean
from robench.base.plugins import Plugins, named_files, report_once
from robench.base.tracebacks import plugins_traceback
from robench.cli.browse import describe, list_components
from robench.cli.judge import judge
from robench.cli.leaderboard import publish, submit, verify
from robench.cli.merge import merge
from robench.cli.plugin import plugin
from robench.cli.repeats import refuse_repeats
from robench.cli.report import export, report
from robench.cli.run import run
from robench.cli.train import train


class _BadInput(click.ClickException):
    exit_code = 2


def _name_files(ctx: click.Context, _: click.Parameter, files: tuple[Path, ...]) -> None:
    ctx.call_on_close(partial(named_files.reset, named_files.set(files)))


class _Commands(click.Group):
    """The built-in commands, and those that plugins bring."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        offered = self._offered(ctx)
        for name, _, origin in offered:
            if name in self.commands:
                report_once(f"the command '{name}' of {origin} is passed over: robench has its own")
        return list(dict.fromkeys([*self.commands, *(name for name, *_ in offered)]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        matches = [offer for offer in self._offered(ctx) if offer[0] == cmd_name]
        if len(matches) > 1:
            origins = " and ".join(origin for *_, origin in matches)
            raise _BadInput(f"{origins} each define the command '{cmd_name}'; rename or remove one")
        for _, command, origin in matches:
            if not isinstance(command, click.Command):
                raise _BadInput(f"the command '{cmd_name}' of {origin} is not a Click command")
            return command
        return None

    def _offered(self, ctx: click.Context) -> list[tuple[str, Any, str]]:
        if __name__ not in ctx.meta:
            try:
                ctx.meta[__name__] = list(Plugins().offers("robench_commands"))
            except RobenchError as error:
                raise _BadInput(str(error)) from None
        return ctx.meta[__name__]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RobenchError as error:
            raise _BadInput(str(error)) from None
        except SystemExit as error:
            if ctx.invoked_subcommand not in self.commands:
                raise
            # The built-in commands end by `Exit`, so a plugin has cut this one short.
            raise click.ClickException(
                f"a plugin called sys.exit({error.code!r}){plugins_traceback(error)}"
            ) from None
        except click.NoSuchOption as error:
            if error.option_name != "--plugin":
                raise
            raise _BadInput(
                "--plugin comes before the command: robench --plugin FILE run"
            ) from None
        except OSError as error:
            if not error.filename:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}") from None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if not ctx.resilient_parsing and not self.get_command(ctx, args[0]):
            ctx.fail(
                f"unknown command '{args[0]}' {did_you_mean(args[0], self.list_commands(ctx))}"
            )
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(command, args[0], rest, ctx)
        return name, command, rest


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="robench")
@click.option(
    "--plugin",
    multiple=True,
    is_eager=True,
    expose_value=False,
    callback=_name_files,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Load a Python file as a plugin, such as my_attack.py. May be repeated.",
)
def main() -> None:
    """The adversarial robustness benchmark for 3D point-cloud classifiers.

    Start with `robench run`, which needs no arguments.
    """


for command in (
    run,
    merge,
    judge,
    train,
    report,
    export,
    submit,
    verify,
    publish,
    list_components,
    describe,
    plugin,
):
    main.add_command(command)
