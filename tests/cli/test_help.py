"""Every option's help is made of whole sentences, with an example of its value."""

import re

import click
import pytest

from robench.cli import main


def commands(command, parent=None):
    ctx = click.Context(command, parent, command.name)
    yield pytest.param(command, id=ctx.command_path)
    if isinstance(command, click.Group):
        for name in command.list_commands(ctx):
            yield from commands(command.get_command(ctx, name), ctx)


def is_clear(option):
    text = re.sub(r"\s*\[default.*\]$", "", option.help or "")
    is_sentence = re.fullmatch(r"[A-Z]\S*( \S+){3,}\.", text) and "Repeats." not in text
    # The help lists an option's choices by itself.
    needs_example = not (option.is_flag or isinstance(option.type, click.Choice))
    return is_sentence and (not needs_example or re.search("such as|as in|[Ff]or example", text))


@pytest.mark.parametrize("command", list(commands(main)))
def test_each_option_has_a_sentence_and_an_example(command):
    options = [each for each in command.params if isinstance(each, click.Option)]
    assert [each.opts[-1] for each in options if not is_clear(each)] == []
