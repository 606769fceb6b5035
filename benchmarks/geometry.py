"""Farthest-point sampling, kNN and Chamfer distance against the libraries on PyPI.

Each library runs with several settings, on one cloud after another and on a pool of threads, and
its best time counts. Arrays are converted before the clock starts.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from scipy.spatial import KDTree
from step import boxes
from timing import format_number, median_times, print_table
from torch import Tensor

from robench import ops, toolkit

LIBRARIES = {"fpsample": "fpsample", "torch-fps": "torch_fps", "pykdtree": "pykdtree"}
SAMPLES, LARGE = 512, 10_000

Call = Callable[[], object]
LibraryCalls = Iterator[tuple[str, Call]]


def _for_each_cloud(library: str, work: Callable[..., object], *batches: Tensor) -> LibraryCalls:
    arrays = [batch.cpu().numpy() for batch in batches]
    yield library, lambda: list(map(work, *arrays))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        yield library, lambda: list(pool.map(work, *arrays))


def _samplers(points: Tensor) -> LibraryCalls:
    if find_spec("fpsample"):
        import fpsample

        methods = [partial(fpsample.bucket_fps_kdline_sampling, h=height) for height in (3, 5, 7)]
        for method in (*methods, fpsample.bucket_fps_kdtree_sampling, fpsample.fps_sampling):
            yield from _for_each_cloud("fpsample", partial(method, n_samples=SAMPLES), points)
    if find_spec("torch_fps"):
        from torch_fps import farthest_point_sampling

        mask = torch.ones_like(points[..., 0], dtype=torch.bool)
        fastest = {"random_start": False, "validate": False, "assume_finite": True}
        yield "torch-fps", partial(farthest_point_sampling, points, mask, SAMPLES, **fastest)


def _searchers(work: Callable[..., object], *batches: Tensor) -> LibraryCalls:
    trees = [("SciPy", KDTree), ("SciPy", partial(KDTree, balanced_tree=False))]
    if find_spec("pykdtree"):
        from pykdtree import kdtree

        trees += [("pykdtree", partial(kdtree.KDTree, leafsize=size)) for size in (16, 32)]
    for library, tree in trees:
        yield from _for_each_cloud(library, partial(work, tree), *batches)


def _knn(k: int, tree: Any, cloud: Any) -> object:
    return tree(cloud).query(cloud, k)


def _chamfer(tree: Any, clean: Any, moved: Any) -> object:
    return tree(clean).query(moved)[0].mean() + tree(moved).query(clean)[0].mean()


def _cases(points: Tensor) -> Iterator[tuple[str, Call, LibraryCalls]]:
    noise = torch.randn(points.shape, generator=torch.Generator().manual_seed(1))
    moved = points + 0.01 * noise.to(points.device)
    sampling = partial(ops.farthest_points, points, SAMPLES)
    yield f"{SAMPLES} farthest points", sampling, _samplers(points)
    for k in (3, 20):
        searching = partial(ops.knn, points, points, k)
        yield f"kNN, k = {k}", searching, _searchers(partial(_knn, k), points)
    yield "Chamfer", partial(toolkit.chamfer, points, moved), _searchers(_chamfer, points, moved)


def _rows(points: Tensor, rounds: int) -> Iterator[list]:
    def per_cloud(call: Call) -> float:
        call()
        return median_times([(call, 1)], rounds)[0] / len(points)

    for name, ours, others in _cases(points):
        best: dict[str, float] = {}
        own = per_cloud(ours)
        for library, call in others:
            best[library] = min(per_cloud(call), best.get(library, torch.inf))
        theirs = ", ".join(f"{library} {format_number(ms)}" for library, ms in best.items())
        ratio = f"{format_number(min(best.values()) / own)}x" if best else "-"
        yield [name, f"{len(points)} x {points.shape[1]:,}", own, theirs or "-", ratio]


def report(device: str, batch: int, rounds: int) -> None:
    print(f"### Geometry\n\nIn ms per cloud; the median of {rounds} calls, at each library's best.")
    if device != "cpu":
        print("Of the libraries, only torch-fps runs on the GPU.")
    if missing := [name for name, module in LIBRARIES.items() if not find_spec(module)]:
        print(f"Not installed: {', '.join(missing)}.")
    print()
    inputs = boxes(batch, 1024), boxes(2, LARGE)
    rows = (row for points in inputs for row in _rows(points.to(device), rounds))
    print_table(("operator", "clouds", "robench", "libraries", "ratio to the best"), rows)
