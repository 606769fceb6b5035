"""The built-in datasets."""

from collections.abc import Callable

import robench


@robench.hookimpl
def robench_datasets() -> dict[str, Callable[..., "robench.Dataset"]]:
    from robench_datasets.files import files
    from robench_datasets.hdf5 import hdf5
    from robench_datasets.modelnet import modelnet10, modelnet40, modelnet40_random
    from robench_datasets.scanobjectnn import scanobjectnn
    from robench_datasets.shapenet import shapenet_part
    from robench_datasets.shapes import shapes

    return {
        "shapes": shapes,
        "hdf5": hdf5,
        "modelnet40": modelnet40,
        "modelnet40-random": modelnet40_random,
        "modelnet10": modelnet10,
        "shapenet-part": shapenet_part,
        "scanobjectnn": scanobjectnn,
        # Last, as it opens almost any path and the first reader to claim one gets it.
        "files": files,
    }
