"""Downloads, from a server of the test's own."""

import hashlib
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import h5py
import numpy as np
import pytest

import robench
from robench import RobenchError, registry
from robench_datasets.modelnet import modelnet10, modelnet40
from robench_datasets.scanobjectnn import scanobjectnn

ARCHIVE = "modelnet40_ply_hdf5_2048.zip"
RANDOM = "modelnet40-random"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.paths.append(self.path)
        self.send_response(server.status)
        self.send_header("Content-Length", str(len(server.body)))
        self.end_headers()
        self.wfile.write(server.body[: server.breaks_after])

    def log_message(self, *_):
        pass


def zipped(files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(stream := BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def server(write, clouds, tmp_path, monkeypatch, edit_card):
    """The mirror of all datasets. At first it serves a small ModelNet40."""
    body = zipped({"set/ply_data_test0.h5": write(data=clouds(4, 4096)).read_bytes()})
    server = HTTPServer(("127.0.0.1", 0), Handler)
    vars(server).update(body=body, status=200, breaks_after=None, paths=[])
    server.url = f"http://127.0.0.1:{server.server_port}"
    edit_card("modelnet40", sha256=sha256(body))
    monkeypatch.setenv("ROBENCH_MIRROR", f"{server.url}/mirror/")
    monkeypatch.setenv("ROBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("ROBENCH_OFFLINE")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def test_it_is_downloaded_once_and_without_a_lock(server, tmp_path, capsys, monkeypatch):
    monkeypatch.delattr("fcntl.flock")
    np.testing.assert_array_equal(modelnet40().labels, [0, 1, 2, 1])
    assert f"Downloading {ARCHIVE}" in capsys.readouterr().err
    assert (len(modelnet40()), server.paths) == (4, [f"/mirror/{ARCHIVE}"])
    assert [file.name for file in (tmp_path / "data").iterdir()] == [ARCHIVE]


def test_without_a_mirror_the_cards_address_is_used(server, edit_card, monkeypatch):
    edit_card("modelnet40", fetch=f"{server.url}/own.zip")
    monkeypatch.delenv("ROBENCH_MIRROR")
    assert (len(modelnet40()), server.paths) == (4, ["/own.zip"])


def test_no_card_names_the_dead_host():
    cards = [registry.card("datasets", name) for name in registry.names("datasets")]
    assert not [card["title"] for card in cards if "shapenet.cs.stanford.edu" in card["fetch"]]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 404}, "answered 404"),
        ({"body": b"<html>"}, "wrong checksum"),
        ({"breaks_after": 150_000}, "connection broke"),
    ],
)
def test_a_failure_keeps_nothing_and_says_what_to_fetch(server, put, tmp_path, fault, cause):
    archive = server.body
    vars(server).update(fault)
    with pytest.raises(RobenchError, match=cause) as caught:
        modelnet40()
    assert not list((tmp_path / "data").iterdir())
    assert f"{ARCHIVE} and keep it as {tmp_path}/data/{ARCHIVE}" in str(caught.value)
    put(f"data/{ARCHIVE}", archive)
    assert len(modelnet40()) == 4


def test_a_download_past_the_limit_is_stopped(server, monkeypatch):
    monkeypatch.setattr("robench_datasets.sources.download.MAX_FILE_BYTES", 1000)
    with pytest.raises(RobenchError, match="past the limit"):
        modelnet40()


def test_a_folder_that_cannot_be_written(server, put):
    put("data", "a file in its place")
    with pytest.raises(RobenchError, match="cannot write in"):
        modelnet40()


def test_data_behind_a_form_is_not_fetched():
    with pytest.raises(RobenchError, match=r"on request\. Fetch it from https"):
        scanobjectnn()


def test_a_published_archive_is_known_by_its_checksum(server, edit_card):
    triangle = "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"
    server.body = zipped(
        {f"ModelNet10/{name}/test/a{name}.off": triangle for name in ("bed", "desk")}
    )
    edit_card("modelnet10", sha256=sha256(server.body))
    for _ in ("converted", "cached"):
        assert modelnet10().note.startswith("test split; the papers' files; sampled from meshes")


def npy(array):
    np.save(stream := BytesIO(), array)
    return stream.getvalue()


@pytest.fixture
def source(clouds, edit_card):
    """The files of a `modelnet40-random` with one training and one test shape in each class."""
    card = registry.card("datasets", RANDOM)
    classes, points = card["classes"], clouds(40, 1024)
    rounded = {
        "train": np.rint(points * 127) * np.float32(1 / 127) + 0,
        "test": points.astype("f2"),
    }
    files, splits, copies = {}, {}, []
    for number, split in enumerate(rounded, 1):
        ids = [f"{name}_000{number}" for name in classes]
        own = {
            f"{c}/{split}/{id_}.npy": npy(x) for c, id_, x in zip(classes, ids, points, strict=True)
        }
        files |= own
        splits[split] = {"shapes": [1] * 40, "sha256": sha256(b"".join(own.values()))}
        data = robench.Dataset("", rounded[split], np.arange(40), classes, ids)
        copies.append(card["copies"][split == "train"] | {"fingerprint": data.fingerprint})
    edit_card(RANDOM, splits=splits, copies=copies)
    return files


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_random_copy_is_checked_by_its_contents(server, source, compression):
    files = {f"PointNet-76fa/ModelNet40/{name}": content for name, content in source.items()}
    server.body = zipped(files | {"PointNet-76fa/lamp.npy": b""}, compression)
    assert robench.dataset(RANDOM).name == RANDOM
    assert robench.dataset(f"{RANDOM}:split=train").name == f"{RANDOM}-train"
    assert server.paths == [f"/mirror/{RANDOM}.zip"]


@pytest.mark.parametrize("name", ["bed/test/bed_0002.npy", "bed/train/bed_0001.npy"])
def test_one_other_shape_fails_the_download(server, source, clouds, tmp_path, name):
    server.body = zipped(source | {name: npy(clouds(1, 1024)[0])})
    with pytest.raises(RobenchError, match="wrong checksum"):
        robench.dataset(RANDOM)
    assert not list((tmp_path / "data").iterdir())


def test_the_random_copys_folders_have_its_name_under_any_reader(source, put, tmp_path):
    for name, content in source.items():
        put(f"clone/ModelNet40/{name}", content)
    for reader in (f"{RANDOM}:path=", "modelnet40:path=", ""):
        for folder in ("clone", "clone/ModelNet40"):
            assert robench.dataset(f"{reader}{tmp_path / folder}").name == RANDOM
    (tmp_path / "clone/ModelNet40/bed/test/bed_0002.npy").unlink()
    with pytest.raises(RobenchError, match="a shape is missing or differs"):
        robench.dataset(RANDOM, path=tmp_path / "clone")


def test_the_random_copy_is_found_under_its_old_name(source, put, tmp_path, monkeypatch, caplog):
    for name, content in source.items():
        put(f"modelnet40/{name}", content)
    monkeypatch.setenv("ROBENCH_DATA", str(tmp_path))
    assert robench.dataset(RANDOM).name == modelnet40().name == RANDOM
    assert "For the papers' copy, rename it" in caplog.text


def test_the_card_has_the_real_class_sizes(shared):
    card = registry.card("datasets", RANDOM)
    assert card["classes"] == registry.card("datasets", "modelnet40")["classes"]
    for split, listed in card["splits"].items():
        with h5py.File(shared / f"data/modelnet40/{split}.h5") as file:
            assert np.bincount(file["label"][:, 0]).tolist() == listed["shapes"]
