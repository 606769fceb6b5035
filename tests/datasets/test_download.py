"""Downloads, from a server of the test's own."""

import hashlib
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import numpy as np
import pytest

from robench import RobenchError, registry
from robench_datasets.modelnet import modelnet40
from robench_datasets.scanobjectnn import scanobjectnn


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.starts.append(int(self.headers["Range"].removeprefix("bytes=").rstrip("-")))
        body = server.body[server.starts[-1] :] if server.status == 206 else server.body
        self.send_response(server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: server.breaks_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(write, clouds, tmp_path, monkeypatch):
    """Serves a small ModelNet40, and takes the place of the address on every card."""
    member = write(data=clouds(4, 4096)).read_bytes()
    with zipfile.ZipFile(stream := BytesIO(), "w") as archive:
        archive.writestr("set/ply_data_test0.h5", member)
    server = HTTPServer(("127.0.0.1", 0), Handler)
    vars(server).update(body=stream.getvalue(), status=206, breaks_after=None, starts=[])
    server.card = {
        "fetch": f"http://127.0.0.1:{server.server_port}/set.zip",
        "folders": ["set"],
        "checksums": {
            "set/ply_data_test0.h5": f"md5:{hashlib.md5(member).hexdigest()}",
            "set.zip": f"sha256:{hashlib.sha256(server.body).hexdigest()}",
        },
    }
    card = registry.card
    monkeypatch.setattr(registry, "card", lambda *names: card(*names) | server.card)
    monkeypatch.setenv("ROBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("ROBENCH_OFFLINE")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def test_it_is_fetched_once(server, capsys):
    np.testing.assert_array_equal(modelnet40().labels, [0, 1, 2, 1])
    assert "Fetching" in capsys.readouterr().err
    assert (len(modelnet40()), server.starts) == (4, [0])


@pytest.mark.parametrize("status", [206, 200])
def test_it_resumes_or_starts_again(server, tmp_path, status):
    server.breaks_after = 150_000
    with pytest.raises(RobenchError, match="run again to resume"):
        modelnet40()
    server.breaks_after, server.status = None, status
    assert len(modelnet40()) == 4
    assert 100_000 < server.starts[1] <= 150_000
    assert (tmp_path / "data/set.zip").read_bytes() == server.body


@pytest.mark.parametrize("wrong", ["set.zip", "set/ply_data_test0.h5"])
def test_a_wrong_checksum_keeps_nothing(server, tmp_path, wrong):
    server.card["checksums"][wrong] = "md5:00"
    with pytest.raises(RobenchError, match="wrong checksum"):
        modelnet40()
    assert [file for file in (tmp_path / "data").iterdir() if file.stat().st_size > 999] == []


@pytest.mark.parametrize(("status", "cause"), [(404, "answered 404"), (200, "wrong checksum")])
def test_a_failure_says_what_to_fetch_and_where_to_put_it(server, put, tmp_path, status, cause):
    archive, server.body, server.status = server.body, b"<html>", status
    with pytest.raises(RobenchError, match=cause) as caught:
        modelnet40()
    assert f"{server.card['fetch']} and keep it as {tmp_path}/data/set.zip" in str(caught.value)
    put("data/set.zip", archive)
    assert len(modelnet40()) == 4


def test_a_folder_that_cannot_be_written(server, put):
    put("data", "a file in its place")
    with pytest.raises(RobenchError, match="cannot write in"):
        modelnet40()


def test_data_behind_a_form_is_not_fetched():
    with pytest.raises(RobenchError, match=r"on request\. Fetch it from https"):
        scanobjectnn()
