import csv

import h5py
import numpy as np
import pytest

import robench
from tests.toys import push, run, ten_blobs

CLEAN = ten_blobs().points


def ragged(model, batch, threat):
    return [cloud[int(name) :] for name, cloud in zip(batch.ids, batch.points, strict=True)]


@pytest.fixture(scope="module")
def results():
    matrix = {"defenses": ["none", "sor"], "threats": ["linf=0.1,dropped=9"], "batch_size": 3}
    return run(attacks=[ragged, push], **matrix)


def test_hdf5_and_npz_hold_every_cloud_once(results, tmp_path):
    assert results.export(tmp_path / "a.h5") == results.export(tmp_path / "a.npz") == 20
    arrays = np.load(tmp_path / "a.npz")
    assert arrays["attack"].tolist() == ["ragged"] * 10 + ["push"] * 10
    for row, name in enumerate(arrays["id"][:10].astype(int)):
        np.testing.assert_array_equal(arrays["clean"][row], CLEAN[name])
        np.testing.assert_array_equal(
            arrays["data"][row, : arrays["count"][row]], CLEAN[name, name:]
        )
        assert arrays["label"][row] == ten_blobs().labels[name]
    with h5py.File(tmp_path / "a.h5") as file:
        for name in ("data", "clean", "label", "count"):
            np.testing.assert_array_equal(file[name], arrays[name])
        assert file["id"].asstr()[:].tolist() == arrays["id"].tolist()


def test_ply_files_hold_each_cloud(results, tmp_path):
    results.export(tmp_path / "clouds")
    results.only(attack="ragged").export(tmp_path / "clouds", overwrite=True)
    assert len(list((tmp_path / "clouds").glob("*.ply"))) == 10
    index = list(csv.DictReader((tmp_path / "clouds/index.csv").read_text().splitlines()))
    assert len(index) == 10
    for row in index:
        header, body = (tmp_path / "clouds" / row["file"]).read_bytes().split(b"end_header\n")
        expected = CLEAN[int(row["id"]), int(row["id"]) :]
        assert f"element vertex {len(expected)}\n".encode() in header
        np.testing.assert_array_equal(np.frombuffer(body, "<f4").reshape(-1, 3), expected)


def test_an_existing_file_is_not_overwritten(results, tmp_path):
    (tmp_path / "test.h5").write_text("precious")
    with pytest.raises(robench.RobenchError, match="exists"):
        results.export(tmp_path / "test.h5")
    assert (tmp_path / "test.h5").read_text() == "precious"
