"""A file system without locks, as Lustre and NFS can be."""

import errno
import os
import shutil

import pytest

import robench
from tests.toys import SignOfX, push, run, ten_blobs

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(autouse=True, params=["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def no_locks(request, monkeypatch):
    def flock(*_):
        raise OSError(number := getattr(errno, request.param), os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_a_run_works_and_leaves_nothing_that_stops_its_requeue(tmp_path, caplog):
    def copying(model, batch, threat):
        """The copy is what a job that is killed here leaves behind."""
        if not (tmp_path / "killed").exists():
            shutil.copytree(tmp_path / "run", tmp_path / "killed")
        return push(model, batch, threat)

    assert run(attacks=[copying], out=tmp_path / "run").table().success_rate[0] == 0.5
    assert "without locks" in caplog.text
    assert run(out=tmp_path / "killed").table().success_rate[0] == 0.5


def test_training_works(tmp_path):
    out, data = tmp_path / "a.safetensors", ten_blobs()
    robench.train(SignOfX(), data, out, test=data, epochs=1, batch_size=5, progress=False)
    assert list(tmp_path.iterdir()) == [out]
