"""AdvPC."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, Trainable, about
from robench_attacks.autoencoder import load_autoencoder, setup_training
from robench_attacks.two_views import fool_both


@about(
    citation="Hamdi, Rojas, Thabet, Ghanem, AdvPC: transferable adversarial perturbations on 3D "
    "point clouds, ECCV 2020",
    changes="moves",
    targeted=True,
    stops_early=True,
    trainable=Trainable(setup_training, option="autoencoder", dataset="modelnet40-random"),
)
def advpc(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    autoencoder: Path | None = None,
    gamma: Annotated[float, Field(ge=0, le=1)] = 0.25,
    kappa: NonNegativeFloat = 30.0,
    rounds: PositiveInt = 2,
    steps: PositiveInt = 200,
    lr: PositiveFloat = 0.01,
) -> Tensor:
    """Fool the model on the cloud and on its reconstruction, so that the attack transfers.

    Under `unbounded` it uses the smaller of the authors' budgets, linf=0.18.

    Args:
        autoencoder: Weights from `robench train -a advpc`. The shipped ones are for ModelNet40.
        gamma: The weight of the reconstruction's loss, between 0 and 1.
        kappa: The confidence of the C&W loss: the margin at which that loss is zero.
        rounds: The number of restarts.
        steps: The number of Adam steps in each round. A step takes two passes.
        lr: Adam's learning rate.
    """
    network = load_autoencoder(autoencoder).to(batch.points.device)
    search = {"gamma": gamma, "kappa": kappa, "lr": lr}
    threat = threat.or_else(linf=0.18)
    return fool_both(model, batch, threat, network, rounds=rounds, steps=steps, **search)
