"""One training run, from its arguments to its checkpoint."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from robench import checkpoints
from robench.base import crashes, locks
from robench.base.errors import RobenchError
from robench.base.plugins import Plugins
from robench.base.progress import Progress
from robench.components.catalog import Catalog, read_dataset
from robench.models.adapter import Adapted
from robench.tensors.devices import find_device
from robench.tensors.isolation import isolated
from robench.tensors.networks import classes_of
from robench.threats.threat import Threat
from robench.training import inputs
from robench.training.card import Trained, architecture_options, frame, identity, planned
from robench.training.loop import Trainer, seed_for
from robench.training.recipe import Recipe
from robench.training.state import SavedState


def train(
    victim: Any,
    dataset: Any,
    out: str | Path,
    *,
    test: Any = None,
    epochs: int = 100,
    batch_size: int = 48,
    lr: float = 1.5e-3,
    points: int | None = None,
    limit: int | None = None,
    adversarial: Threat | str | None = None,
    attack_steps: int = 7,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    plugins: Iterable[str | Path] = (),
    progress: bool = True,
) -> Trained:
    """Train a victim, and write its checkpoint. The same call goes on with an unfinished run.

    Args:
        victim: A name, `my_model.py:Net`, a `torch.nn.Module` (which is copied) or a function
            that returns one.
        dataset: A name, a path or a `Dataset`. Its option `split` is `train` unless it is given.
        out: The `.safetensors` file to write.
        test: The dataset for the card's accuracy. Without one, a tenth of `dataset` is held out.
        epochs: Passes over the data.
        batch_size: Samples in one step.
        lr: The highest learning rate.
        points: Train on this many random points of each cloud, but for the last fifth of the steps.
        limit: Take this many samples of `dataset`, in proportion to class size.
        adversarial: Train on PGD's clouds under this threat, such as `"linf=0.05"`.
        attack_steps: PGD's steps on each batch.
        seed: Decides the first weights and every random draw.
        device: `cpu`, `cuda`, `cuda:1` or `auto`.
        force: Replace a finished checkpoint, or the saved state of a different run.
        plugins: Python files to load as plugins.
        progress: Whether to show progress on standard error.
    """
    recipe = Recipe.checked(
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        points=points,
        limit=limit,
        seed=seed,
        adversarial=adversarial,
        attack_steps=attack_steps,
    )
    catalog = Catalog(Plugins(plugins))
    chosen, reader = catalog.resolve("victim", victim), inputs.training_split(catalog, dataset)
    test_reader = None if test is None else catalog.resolve("dataset", test)
    found_device, path = find_device(device), Path(out).expanduser()

    with (
        _claimed(path, force),
        Progress(shown=progress) as display,
        crashes.running(f"the training of {chosen.label} on {reader.label}"),
    ):
        data, test_data = read_dataset(reader), read_dataset(test_reader) if test_reader else None
        if points and points > (size := data.points.shape[1]):
            raise RobenchError(f"train: points={points}, but the clouds of {data.name} have {size}")
        with isolated(seed_for(seed, "weights"), found_device, gradients=False):
            network = inputs.build(chosen, data).to(found_device)
            trial = torch.tensor(data.points[:2], device=found_device)
            logits = inputs.count_logits(network, trial, chosen.label)
        classes = classes_of(network) or tuple(data.classes)
        training, testing = inputs.split(data, test_data, limit, classes, logits)

        trainer = Trainer(network, training, recipe, found_device)
        card = planned(chosen, trainer)
        state = SavedState(path.with_name(f"{path.name}.unfinished"), identity(card, network))
        if force:
            state.discard_unless_ours()
        display.say(
            f"Training {chosen.label} on {len(training):,} samples of {data.name}: "
            f"{trainer.steps:,} steps on {found_device}"
        )
        trainer.run(state, display)
        display.say(f"Finishing, and testing on {len(testing):,} samples")
        # Statistics of clean clouds would not be those that a hardened network learnt with.
        if not recipe.adversarial:
            trainer.retake_statistics()
        card["accuracy"] = {
            "right": trainer.count_right(testing),
            "samples": len(testing),
            "held_out": test is None,
            "dataset": testing.described(),
        }
        names, options = classes if len(classes) == logits else (), architecture_options(network)
        # A user's network is saved under its own keys, so that their own code loads it too.
        bare = network.module if isinstance(network, Adapted) else network
        checkpoints.save(
            path, bare, classes=names, options=options, training=card, frame=frame(network)
        )
        state.path.unlink()
    checkpoints.name_classes(network, names)
    return Trained(path, network.cpu().requires_grad_(False), card)


@contextmanager
def _claimed(path: Path, force: bool) -> Iterator[None]:
    """Make sure that this run, and no other, can write the file."""
    if path.suffix != ".safetensors" or path.is_dir():
        raise RobenchError(f"train: out={path}: name a file that ends in .safetensors")
    lock_path = path.with_name(f".{path.name}.lock")
    try:
        taken = f"another run is training {path}; choose another --out"
        lock = locks.acquire(lock_path, if_taken=taken)
    except OSError as error:
        raise RobenchError(f"cannot write {path}: {error.strerror}") from None
    with lock:
        try:
            if path.exists() and not force:
                raise RobenchError(f"{path} exists; choose another --out, or --force replaces it")
            yield
        finally:
            lock_path.unlink(missing_ok=True)
