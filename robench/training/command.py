"""One training run, from its arguments to its checkpoint."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from robench.base import crashes, locks
from robench.base.errors import RobenchError
from robench.base.plugins import Plugins
from robench.base.progress import Progress
from robench.base.specs import parse_spec
from robench.components.catalog import Catalog, Use, read_dataset
from robench.components.component import Configured, Kind
from robench.tensors.devices import find_device
from robench.threats.threat import Threat
from robench.training.card import Trained, initial_card, run_identity
from robench.training.declared import DeclaredTrainer, trainable_of
from robench.training.loop import Trainer
from robench.training.recipe import Recipe
from robench.training.state import SavedState
from robench.training.victim import VictimTrainer

_FLAGS = {"victim": "-v", "defense": "-f", "attack": "-a"}
_DECLARED_DEFAULTS = ("epochs", "batch_size", "lr", "weight_decay")


def train(
    victim: Any = None,
    dataset: Any = None,
    out: str | Path | None = None,
    *,
    defense: Any = None,
    attack: Any = None,
    test: Any = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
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
    """Train a victim, or the network of a defense or an attack, and write its checkpoint.

    Give exactly one of `victim`, `defense` and `attack`. If the run is interrupted, the same call
    resumes it. A defense or an attack declares its own defaults: see `robench.Trainable`.

    Args:
        victim: A name, `my_model.py:Net`, a `torch.nn.Module` (which is copied) or a function
            that returns one.
        dataset: A name, a path or a `Dataset`. Its option `split` is `train` unless it is given.
            A victim has no default dataset.
        out: The `.safetensors` file to write. By default it is `NAME.safetensors`.
        defense: A defense that has a trainable network, as a name or a function.
        attack: An attack that has a trainable network, as a name or a function.
        test: Victims: the dataset to measure the accuracy on. Without one, a tenth of `dataset`
            is held out.
        epochs: The number of passes over the data. For a victim the default is 100.
        batch_size: The number of samples in a step. For a victim the default is 48.
        lr: The peak learning rate. For a victim the default is 0.0015.
        points: Victims: train on this many random points of each cloud, except in the last fifth
            of the steps.
        limit: Use only this many samples of `dataset`, in proportion to class size.
        adversarial: Victims: train on PGD's clouds under this threat, such as `"linf=0.05"`.
        attack_steps: The number of PGD steps on each batch of adversarial training.
        seed: The seed of the initial weights and of every random draw.
        device: `cpu`, `cuda`, `cuda:1` or `auto`.
        force: Replace a finished checkpoint, or the saved state of a different run.
        plugins: Python files to load as plugins.
        progress: Whether to show progress on standard error.
    """
    catalog = Catalog(Plugins(plugins))
    subject = _one_of(catalog, {"victim": victim, "defense": defense, "attack": attack})
    settings = {"epochs": epochs, "batch_size": batch_size, "lr": lr, "limit": limit, "seed": seed}
    for_victims = {"points": points, "adversarial": adversarial}
    trainable, defaults = None, {}
    if victim is None:
        trainable = trainable_of(subject, catalog)
        defaults = {name: getattr(trainable, name) for name in _DECLARED_DEFAULTS}
        dataset = trainable.dataset if dataset is None else dataset
        if misplaced := _given(for_victims | {"test": test}):
            raise RobenchError(f"train: {' and '.join(misplaced)} can be set only for a victim")
    recipe = Recipe.checked(
        defaults | _given(settings | for_victims) | {"attack_steps": attack_steps}
    )
    if dataset is None:
        raise RobenchError(f"train: name the dataset to train {subject.label} on, with -d DATASET")
    reader = _training_split(catalog, dataset)
    test_reader = None if test is None else catalog.resolve("dataset", test)
    path = Path(f"{subject.component.name}.safetensors" if out is None else out).expanduser()
    found_device = find_device(device)

    with (
        _locked(path, force),
        Progress(shown=progress) as display,
        crashes.running(f"the training of {subject.label} on {reader.label}"),
    ):
        data = read_dataset(reader)
        if trainable:
            trainer: Trainer = DeclaredTrainer(subject, data, recipe, found_device, trainable)
        else:
            test_data = read_dataset(test_reader) if test_reader else None
            trainer = VictimTrainer(subject, data, recipe, found_device, test_data)
        card = _train_and_save(trainer, path, force, display)
    usage = _usage(subject, trainable.option, path) if trainable else ""
    return Trained(path, trainer.network.cpu().requires_grad_(False), card, usage)


def _train_and_save(trainer: Trainer, path: Path, force: bool, display: Progress) -> dict[str, Any]:
    """Resume or start the run, write the checkpoint, and return its card."""
    samples, data = len(trainer.rows), trainer.data
    if samples < 2:
        raise RobenchError(f"dataset {data.name}: {samples} to train on; it takes 2 samples")
    card = initial_card(trainer)
    state = SavedState(path.with_name(f"{path.name}.unfinished"), run_identity(trainer, card))
    if force:
        state.discard_unless_resumable()
    display.say(
        f"Training {trainer.subject.label} on {samples:,} samples of {data.name}: "
        f"{trainer.steps:,} steps on {trainer.device}"
    )
    card["loss"] = trainer.run(state, display)
    trainer.finish(path, card, display)
    state.path.unlink()
    return card


def _given(values: dict[Any, Any]) -> dict[Any, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _one_of(catalog: Catalog, wanted: dict[Kind, Any]) -> Configured:
    if len(given := _given(wanted)) != 1:
        raise RobenchError(
            "train: name exactly one victim (-v), defense (-f) or attack (-a) to train"
        )
    return catalog.resolve(*given.popitem())


def _usage(subject: Configured, option: str, path: Path) -> str:
    """The component as it is typed, with the new checkpoint and the options it was trained with."""
    # As text, because a label leaves out the folder of a `Path`.
    trained = replace(subject, options=subject.options | {option: str(path)})
    return f"{_FLAGS[subject.component.kind]} {trained.label}"


def _training_split(catalog: Catalog, wanted: Any) -> Configured:
    """The dataset's reader, with `split=train` unless the user gave a split."""
    reader = catalog.resolve("dataset", wanted)
    use = wanted if isinstance(wanted, Use) else Use(wanted)
    typed = parse_spec(use.what)[1] if isinstance(use.what, str) else {}
    if reader.options.get("split") != "test" or "split" in typed | use.options:
        return reader
    return catalog.resolve("dataset", replace(use, options=use.options | {"split": "train"}))


@contextmanager
def _locked(path: Path, force: bool) -> Iterator[None]:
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
