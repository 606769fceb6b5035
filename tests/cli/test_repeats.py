"""Nothing that takes one value keeps the last of several."""

from pathlib import Path

import click
import pytest

from robench.cli import main

COMMANDS = """
import click, robench

@click.group(chain=True)
@click.option("--size")
def shapes(size): pass

@shapes.command()
@click.option("--size", callback=lambda ctx, option, value: click.echo(f"size {value}"))
@click.option("--upper", "case", flag_value="upper")
@click.option("--lower", "case", flag_value="lower")
@click.option("--tag", multiple=True)
@click.option("--quiet", is_flag=True)
@click.option("-v", count=True)
def draw(**options): pass

@robench.hookimpl
def robench_commands(): return {"shapes": shapes}
"""


def single_options(group, path=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from single_options(command, f"{path} {name}")
        for option in command.params:
            if isinstance(option, click.Option) and not option.multiple:
                if option.secondary_opts:
                    yield f"{path} {name} {option.opts[0]} {option.secondary_opts[0]}", option
                elif not option.is_flag:
                    yield f"{path} {name} {option.opts[0]} 1 {option.opts[-1]}=2", option


def test_every_option_of_every_command_refuses_a_second_value(robench_cli):
    lines = dict(single_options(main))
    assert {" run --seed 1 --seed=2", " verify --replay --no-replay"} <= lines.keys()
    for line, option in lines.items():
        result = robench_cli(f"{line} --help")
        assert result.exit_code == 2, line
        assert option.opts[-1] in result.stderr and "is given 2 times" in result.stderr


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        ("--size 1 --size 2 draw", "--size"),
        ("draw --size 1 --size 2", "--size"),
        ("draw draw --upper --lower", "--upper/--lower"),
        ("--size 1 draw --size 2 draw --size 3", None),
        ("draw --size --size draw --tag a --tag b -vv --quiet --quiet", None),
    ],
)
def test_a_plugins_commands_are_checked_too(robench_cli, line, refused):
    Path("mine.py").write_text(COMMANDS)
    result = robench_cli(f"--plugin mine.py shapes {line}")
    if refused:
        assert result.exit_code == 2 and f"{refused} is given 2 times" in result.stderr
    else:
        assert result.exit_code == 0 and len(result.stdout.splitlines()) == line.count("draw")


@pytest.mark.parametrize(
    "line",
    [
        "-a pgd:steps=1,steps=2",
        "-a pgd:steps=1|2,steps=3",
        "-f srs+sor:k=1,k=2",
        "-d shapes:per_class=1,per-class=2",
        "-v toy.py:Net,weights=a.pt,weights=b.pt",
        "-t l2=1,l2=2",
    ],
)
def test_a_key_of_a_component_is_given_once(robench_cli, line):
    result = robench_cli(f"run {line}")
    assert result.exit_code == 2 and "is given twice" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 0\nseed = 1", "at line 4"),
        ('[[report]]\nto = "a.csv"\n[[report]]\nto = "a.csv"', "2 reports would be written to"),
    ],
)
def test_a_suite_says_each_thing_once(robench_cli, text, message):
    Path("suite.toml").write_text(f'dataset = "blobs"\nvictims = "sign"\n{text}\n')
    result = robench_cli("--plugin toy.py run suite.toml -a push")
    assert result.exit_code == 2 and message in result.stderr
