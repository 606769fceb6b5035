from functools import partial
from pathlib import Path
from typing import Literal

import pytest
from pydantic import PositiveInt

from robench import RobenchError
from robench.base.plugins import Plugins
from robench.base.specs import parse_spec
from robench.components.catalog import Catalog
from robench.components.component import Component


def attack(
    model: "OnlyForTypeCheckers",  # noqa: F821
    *,
    steps: PositiveInt = 3,
    rate: "float" = 0.5,
    norm: Literal[1, 2, "inf"] = 2,
    cap: int | None = 7,
    file: Path | None = None,
    untyped=True,
):
    """Do something.

    Args:
        steps: How many
            steps to take.
    """


def configure(text, function=attack):
    return Component("attack", "mine", function, "test").configure(parse_spec(text)[1])


def test_text_becomes_the_annotated_types():
    mine = configure("mine:steps=10, rate=1e-3,norm=1,cap=none,untyped=false,file=C:/a,b/c.pt")
    assert mine.options == {
        "steps": 10,
        "rate": 0.001,
        "norm": 1,
        "cap": None,
        "file": Path("C:/a,b/c.pt"),
        "untyped": False,
    }
    assert mine.label == "mine:steps=10,rate=0.001,norm=1,cap=none,file=c.pt,untyped=false"
    assert mine.component.options["steps"].help == "How many steps to take."


def test_a_default_spelt_out_is_the_same_component():
    assert configure("mine:rate=0.50").label == "mine"
    assert configure("mine:rate=0.50").fingerprint == configure("mine").fingerprint


def test_a_partial_sets_defaults():
    assert configure("mine:rate=2", partial(attack, steps=9)).options["steps"] == 9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mine:stesp=1", r"mine: unknown option 'stesp' \(did you mean 'steps'\?\)"),
        ("mine:steps=0", "steps=0: Input should be greater than 0"),
        ("mine:steps=1.5", "valid integer"),
        ("mine:rate=inf", "finite"),
        ("mine:norm=inff", "did you mean 'inf'"),
        ("mine:untyped=maybe", "valid boolean"),
    ],
)
def test_a_bad_option_says_what_would_work(text, message):
    with pytest.raises(RobenchError, match=message):
        configure(text)


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("victim", "pointent", "did you mean 'pointnet'"),
        ("attack", "PGD", "did you mean 'pgd'"),
        ("attack", "sor", "among the defenses"),
        ("attack", "pgd,gp", "repeat the flag"),
        ("defense", "sor:3", "name:key=value"),
        ("dataset", "shape", "did you mean 'shapes'"),
        ("dataset", "hdf5", "needs the option 'path'"),
        ("dataset", str(Path(__file__).with_name("test_option.py")), "mean 'test_options.py'"),
        ("dataset", __file__, "no plugin reads"),
    ],
)
def test_a_bad_name_says_what_would_work(kind, text, message):
    with pytest.raises(RobenchError, match=message):
        Catalog(Plugins()).resolve(kind, text)
