import h5py
import numpy as np
import pytest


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
