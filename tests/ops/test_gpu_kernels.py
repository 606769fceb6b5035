"""The Triton kernels against the reference operators: on CUDA, or else in Triton's interpreter."""

import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from packaging.version import Version
from torch.testing import assert_close

from robench import ops
from tests.ops.test_geometry import lattice
from tests.ops.test_network import make_layers

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cuda" if torch.cuda.is_available() and not INTERPRETED else "cpu"
CAN_RUN = INTERPRETED or DEVICE == "cuda"

HAS_TRITON = find_spec("triton") and Version(version("triton")) >= Version("3.6")

pytestmark = pytest.mark.skipif(not HAS_TRITON, reason="needs Triton 3.6")


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("ROBENCH_GPU_KERNELS", "1")


def frozen(*widths, slope=0.2):
    layers = make_layers(*widths, slope=slope)
    for layer in layers:
        layer.linear.to(DEVICE)
        layer.norm.to(DEVICE)
    return layers


def check(operator, *inputs):
    """Values and gradients. The reference may not stand in for the kernel."""
    inputs = [x.to(DEVICE) if isinstance(x, torch.Tensor) else x for x in inputs]
    leaves = [x.requires_grad_() for x in inputs if getattr(x, "dtype", None) == torch.float32]
    with ops.plain():
        expected = operator(*inputs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operator, "plain", None)
        patch.setattr(operator, "_kernels", {"gpu": operator.kernel("gpu")})
        found = operator(*inputs)
    assert_close(found, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    if found.requires_grad and not found.isnan().any():
        weights = torch.randn_like(found)
        gradients = (torch.autograd.grad(x, leaves, weights) for x in (found, expected))
        assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(CAN_RUN, reason="the kernels run in this process")
@pytest.mark.slow
def test_in_the_interpreter():
    """It must be chosen before Triton is imported, which torch may have done by now."""
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestKernels"]
    env = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


class TestKernels:
    __test__ = CAN_RUN

    @pytest.mark.parametrize("channels", [3, 7])
    @pytest.mark.parametrize(("size", "k"), [(1, 3), (70, 1), (70, 6)])
    def test_knn(self, channels, size, k):
        check(ops.knn, torch.randn(2, 37, channels), torch.randn(2, size, channels), k)

    def test_knn_gives_ties_to_the_lowest_index_and_shuns_nan(self):
        points = torch.zeros(1, 5, 3, device=DEVICE)
        points[0, 1] = torch.nan
        assert ops.knn(points[:, :1], points, 5).tolist() == [[[0, 2, 3, 4, 1]]]

    @pytest.mark.parametrize("make", [torch.randn, lattice])
    @pytest.mark.parametrize(("size", "count"), [(1, 1), (5, 8), (70, 12)])
    def test_farthest_points(self, make, size, count):
        check(ops.farthest_points, make(2, size, 3), count)

    @pytest.mark.parametrize(("size", "radius", "k"), [(1, 0.5, 3), (70, 0.25, 5), (70, 1.0, 6)])
    def test_ball_query(self, size, radius, k):
        check(ops.ball_query, lattice(2, 37, 3), lattice(2, size, 3), radius, k)

    @pytest.mark.parametrize("deterministic", [False, True])
    @pytest.mark.parametrize(("size", "widths"), [(1, (3, 5)), (70, (4, 35, 66))])
    def test_linear_max(self, size, widths, deterministic):
        torch.use_deterministic_algorithms(deterministic, warn_only=True)
        try:
            check(ops.linear_max, torch.randn(2, size, widths[0]), *frozen(*widths))
        finally:
            torch.use_deterministic_algorithms(False)

    def test_maxima(self):
        values, index = torch.randn(2, 9, 66), torch.randint(9, (2, 9, 4))
        check(ops.gather_max, values, index)
        check(ops.max_pool, values.mT)
        check(ops.edge_max, values, index, *frozen(132, 7))

    @pytest.mark.parametrize("slope", [0.0, 0.2])
    def test_groups(self, slope):
        points, features, centres = (torch.randn(2, *each) for each in ((9, 3), (9, 2), (2, 3)))
        index, layers = torch.randint(9, (2, 2, 5)), frozen(5, 6, 7, 8, slope=slope)
        check(ops.group_max, points, features, centres, index, *layers)
        check(ops.group_linear, points, features, centres, index, *layers)
        check(ops.sampled_edge_max, points, centres, index, *frozen(6, 4, 5, slope=slope))

    def test_nan_reaches_the_maximum(self):
        values = torch.randn(2, 70, 3)
        values[0, 5, 1] = torch.nan
        check(ops.linear_max, values, *frozen(3, 4))
        check(ops.gather_max, values, torch.arange(8).repeat(2, 1, 1))


@pytest.mark.skipif(INTERPRETED, reason="the interpreter compiles nothing")
@pytest.mark.parametrize(("capability", "precision"), [(80, "ieee"), (90, "tf32")])
@pytest.mark.slow
def test_every_kernel_compiles_for_a_card(capability, precision, monkeypatch, tmp_path):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    code = {}

    def compile_only(kernel, grid, *args, num_warps=4, enable_fp_fusion=True, **named):
        given = dict(zip(kernel.arg_names, args, strict=False)) | named
        constants = {name: value for name, value in given.items() if name.isupper()}
        types = {
            n: "constexpr" if n in constants else mangle_type(given[n]) for n in kernel.arg_names
        }
        code[kernel.__name__] = triton.compile(
            triton.compiler.ASTSource(kernel, types, constants),
            GPUTarget("cuda", capability, 32),
            {"num_warps": num_warps, "enable_fp_fusion": enable_fp_fusion},
        ).asm["ptx"]

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        torch.backends.cuda, "matmul", SimpleNamespace(allow_tf32=precision == "tf32")
    )
    for module in ("geometry", "network"):
        monkeypatch.setattr(f"robench.ops.gpu.{module}.launch", compile_only)
    points, features = torch.randn(1, 1024, 3), torch.randn(1, 64, 8, requires_grad=True)
    ops.knn.kernel("gpu")(points, points, 20)
    ops.knn.kernel("gpu")(features, features, 20)
    ops.ball_query.kernel("gpu")(points, points, 0.2, 32)
    ops.farthest_points.kernel("gpu")(points, 512)
    ops.max_pool.kernel("gpu")(features)
    ops.linear_max.kernel("gpu")(features, *make_layers(8, 64)).sum().backward()
    assert len(code) == 7
    assert ("tf32" in code["linear_max"]) == (precision == "tf32")
    assert not any("fma." in code[name] for name in ("knn", "ball_query", "farthest_points"))
