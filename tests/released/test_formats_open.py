"""What a release stored opens in every later one. Never make these files again."""

from pathlib import Path

import numpy as np
import pytest

import robench

HERE = Path(__file__).parent


def test_a_run_of_format_1(tmp_path):
    results = robench.load(HERE / "run-format-1")
    table = results.table()
    assert table.attack.tolist() == ["push", "gp:steps=1"]
    rates = table[["clean_accuracy", "robust_accuracy", "success_rate", "draws"]]
    assert rates.values.tolist() == [[0.8, 0.4, 0.5, 5]] * 2
    assert set(results.samples()["class"]) == {"left", "right"}
    assert results.export(tmp_path / "clouds.npz") == 20
    clouds = np.load(tmp_path / "clouds.npz")
    assert np.abs(clouds["data"] - clouds["clean"]).max() == pytest.approx(0.1)


def test_a_checkpoint_of_format_1():
    checkpoint = robench.checkpoints.load(HERE / "checkpoint-format-1.safetensors")
    assert checkpoint.tensors["gain"] == 7
    assert checkpoint.classes == ("left", "right")
    assert (checkpoint.options, checkpoint.training) == ({"radius": 0.1}, {"victim": "sign"})
