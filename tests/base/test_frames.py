import subprocess
import sys

import numpy as np
import pytest
import torch

import robench
from robench import Frame


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("up", "xyz")
def test_a_frame_has_its_up_axis_and_handedness(up, mirrored):
    frame = Frame(up, 2.0, mirrored)
    basis = frame.convert(np.eye(3))
    assert basis[2].tolist() == (2 * np.eye(3)["xyz".index(up)]).tolist()
    assert np.linalg.det(basis) == pytest.approx(-8 if mirrored else 8)
    points = np.random.default_rng(0).normal(size=(2, 5, 3)).astype("f4")
    converted = frame.convert(points)
    np.testing.assert_array_equal(frame.convert(torch.from_numpy(points)), converted, strict=True)
    np.testing.assert_array_equal(frame.to_z_up(converted) / 2, points, strict=True)


def test_the_papers_frame_exchanges_y_and_z():
    frame = Frame("y", mirrored=True)
    assert frame.convert(np.array([1.0, 2, 3])).tolist() == [1, 3, 2]
    assert [str(frame), str(Frame(scale=2.0))] == ["y up, mirrored", "z up, scale 2"]


def test_text_is_not_taken_for_true():
    with pytest.raises(robench.RobenchError, match="mirrored must be true or false"):
        Frame("y", mirrored="false")


def test_it_needs_no_torch():
    code = "import robench, sys; robench.Frame(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
