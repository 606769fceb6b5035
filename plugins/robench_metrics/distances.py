"""How far the attacked clouds are from the clean ones, as threats define it."""

from torch import Tensor

from robench import Clouds, Verdicts, about, toolkit


@about(summary="median")
def l2(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> Tensor:
    """The L2 norm of the whole perturbation."""
    return toolkit.l2(clean.double(), attacked)


@about(summary="median", shown="never")
def linf(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> Tensor:
    """The largest change of a coordinate."""
    return toolkit.linf(clean.double(), attacked)


@about(summary="median", shown="unbounded")
def chamfer(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> Tensor:
    """The mean unsquared distance to the nearest neighbour, summed over both directions."""
    return toolkit.chamfer(clean.double(), attacked)


@about(summary="median", shown="never")
def hausdorff(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> Tensor:
    """The largest distance to the nearest neighbour, in either direction."""
    return toolkit.hausdorff(clean.double(), attacked)


@about(summary="median", shown="never")
def moved(clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> Tensor:
    """The number of points that moved."""
    return toolkit.moved(clean, attacked)
