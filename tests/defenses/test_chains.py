"""Defenses in a row."""

import pytest
import torch

import robench
from robench import Clouds, Draws, RobenchError
from robench.components.chain import links_of
from tests.toys import run

POINTS = torch.rand(3, 40, 3, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("sor+srs", ["sor", "srs"]),
        ("sor:alpha=1e+0+srs:drop=3", ["sor:alpha=1e+0", "srs:drop=3"]),
        ("sor:file=a+b.pt", ["sor:file=a+b.pt"]),
        ("mine++", ["mine++"]),
        ("dup+net:k=1+sor", ["dup+net:k=1", "sor"]),
        ("sor+typo", ["sor", "typo"]),
    ],
)
def test_only_a_plus_between_defenses_is_a_link(text, links):
    assert links_of(text, {"sor", "srs", "mine++", "dup+net"}) == links


def test_a_chain_is_one_defense_after_the_other():
    sor, srs = (robench.component("defense", text) for text in ("sor:alpha=0.2", "srs:drop=5"))
    chain = robench.component("defense", "sor:alpha=0.2 + srs:drop=5")
    assert chain.label == "sor:alpha=0.2+srs:drop=5"
    together = Clouds.of(chain(POINTS, draws=Draws.seeded(0, range(3), "test"))).unbind()
    for row, kept in enumerate(sor(POINTS).unbind()):
        assert torch.equal(together[row], srs(kept[None], Draws.seeded(0, [row], "test"))[0])


def flip(points):
    return -points


def wrapper(points, model):
    return model(points)


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_chain_is_random_if_a_link_is_and_may_end_in_a_wrapper(adaptive):
    defenses = [(flip, "none"), (flip, flip, wrapper), "none+srs:drop=0"]
    table = run(defenses=defenses, attacks=["fgm"], adaptive=adaptive).table()
    assert table.defense.tolist() == ["flip+none", "flip+flip+wrapper", "none+srs:drop=0"]
    assert table.clean_accuracy.tolist() == [0.2, 0.8, 0.8]
    assert table.success_rate.tolist() == [0, 0.5, 0.5]
    assert table.draws.tolist() == [1, 1, 5]
    with pytest.raises(RobenchError, match="only end a chain"):
        run(defenses=[(wrapper, flip)])
