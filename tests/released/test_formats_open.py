"""What a release stored opens in every later one. Never make these files again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import robench
from tests import toys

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


def test_a_run_of_format_2(tmp_path):
    results = robench.load(HERE / "run-format-2")
    table = results.table()
    assert table[["mode", "surrogate", "gradient", "success_rate"]].values.tolist() == [
        ["transfer", "Mirrored", "exact", 0.5],
        ["adaptive", "", "bpda", 0.5],
        ["unaware", "", "exact", 1 / 3],
    ]
    assert set(results.only(threat="linf=0.1,targeted").samples().target) == {1, 2, 3}
    results.only(mode="adaptive").save(tmp_path / "course.svg", figure="convergence")
    assert results.only(dataset="blobs").export(tmp_path / "clouds.npz") == 20


def test_a_new_run_adds_to_a_folder_of_format_1(tmp_path):
    folder = shutil.copytree(HERE / "run-format-1", tmp_path / "run")
    toys.run(attacks=["fgm"], out=folder)
    table = robench.load(folder).table()
    assert table.attack.tolist() == ["push", "gp:steps=1", "fgm"]
    assert table.success_rate.tolist() == [0.5] * 3


def test_a_run_of_format_3():
    row = robench.load(HERE / "run-format-3").table().iloc[0]
    assert (row.clean_accuracy, row.robust_accuracy, row.status) == (0.8, 0.4, "ok")
    assert (row.robench_version, row.run_date) == ("0.4.0", "2027-01-04")
    assert (row.victim_frame, row.dataset_frame) == ("y up, mirrored", "z up")


def test_a_checkpoint_of_format_2():
    checkpoint = robench.checkpoints.load(HERE / "checkpoint-format-2.safetensors")
    assert (checkpoint.tensors["gain"], checkpoint.classes) == (7, ("left", "right"))
    assert checkpoint.frame == robench.Frame(up="y", mirrored=True)
