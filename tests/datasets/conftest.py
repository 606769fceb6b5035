import h5py
import numpy as np
import pytest

from robench import registry


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """Each test starts with no data and an empty cache."""
    monkeypatch.setenv("ROBENCH_DATA", str(tmp_path_factory.mktemp("data")))
    monkeypatch.setenv("ROBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def edit_card(monkeypatch):
    """Replaces fields of a dataset's card."""
    card, edits = registry.card, {}
    monkeypatch.setattr(registry, "card", lambda kind, name: card(kind, name) | edits.get(name, {}))
    return lambda name, **fields: edits.setdefault(name, {}).update(fields)


@pytest.fixture
def put(tmp_path):
    """Writes text, bytes or a table of numbers at a path below the test's folder."""

    def put_file(name, content, separator=" "):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.savetxt(path, content, "%.17g", separator)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return put_file


@pytest.fixture
def clouds():
    """Makes float32 clouds that are centred and touch the unit sphere."""
    rng = np.random.default_rng(0)

    def make(count=4, size=32):
        points = rng.normal(size=(count, size, 3))
        points -= points.mean(axis=1, keepdims=True)
        return (points / np.linalg.norm(points, axis=2).max(axis=1)[:, None, None]).astype("f4")

    return make


@pytest.fixture
def write(tmp_path, clouds):
    """Writes a valid file of four clouds, but for the arrays given; None leaves one out."""

    def write_file(name="clouds.h5", attrs=None, **arrays):
        with h5py.File(tmp_path / name, "w") as file:
            for key, array in ({"data": clouds(), "label": [0, 1, 2, 1]} | arrays).items():
                if array is not None:
                    file[key] = array
            file.attrs.update(attrs or {})
        return tmp_path / name

    return write_file
