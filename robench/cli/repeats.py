"""Refusing an option that takes one value and is given several. Click would keep the last."""

from collections import defaultdict
from collections.abc import Sequence

import click


def refuse_repeats(
    command: click.Command, name: str, arguments: Sequence[str], parent: click.Context
) -> list[str]:
    """Check a command's arguments, and its subcommands'. Returns those that it does not take."""
    settings = {**command.context_settings, "resilient_parsing": True}
    if getattr(parent.command, "chain", False):
        settings["allow_interspersed_args"] = False
    ctx = click.Context(command, parent, name, **settings)
    # Only the parser runs, so no option's callback is called twice.
    _, rest, given = command.make_parser(ctx).parse_args(list(arguments))
    # By name, because options such as --upper and --lower can set the same value.
    uses = defaultdict(list)
    for option in given:
        if isinstance(option, click.Option) and not (option.multiple or option.count):
            uses[option.name].append(option)
    for first, *later in uses.values():
        has_one_value = first.is_flag and not first.secondary_opts
        if any(option is not first or not has_one_value for option in later):
            flags = [flag for each in (first, *later) for flag in each.opts + each.secondary_opts]
            raise click.UsageError(
                f"{'/'.join(dict.fromkeys(flags))} is given {len(later) + 1} times, but it takes "
                "one value; give it once",
                ctx,
            )
    while isinstance(command, click.Group) and rest:
        if (subcommand := command.get_command(ctx, rest[0])) is None:
            break
        rest = refuse_repeats(subcommand, rest[0], rest[1:], ctx)
        if not command.chain:
            break
    return rest
