"""The function `robench.judge`."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch
from torch import Tensor

from robench import api, registry
from robench.base.about import about
from robench.base.data import Dataset
from robench.base.errors import RobenchError, did_you_mean
from robench.base.frames import AXIS_MAPS, Axis, AxisMap, Frame
from robench.base.plugins import Plugins
from robench.components.catalog import Catalog, read_dataset
from robench.external import cloud_set, reference
from robench.external.cloud_set import CloudSet
from robench.external.pairing import Paired, Pairing
from robench.runs import Results
from robench.threats.threat import Threat
from robench.toolkit.batch import Batch
from robench.toolkit.model import Model

logger = logging.getLogger("robench")

_MIN_LIKELY_ACCURACY = 0.5


def judge(
    clouds: Any,
    *,
    dataset: Any = None,
    victims: Any = (),
    defenses: Any = (),
    threats: Any = (),
    clean: Any = None,
    labels: Any = None,
    up: Axis | None = None,
    mirrored: bool | None = None,
    points: int | None = None,
    normalise: bool | None = None,
    trust_order: bool = False,
    name: str | None = None,
    limit: int | None = None,
    ids: Sequence[str] = (),
    seed: int | None = None,
    draws: int | None = None,
    device: str = "auto",
    out: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    progress: bool = True,
) -> Results:
    """Score adversarial clouds that other code made, with the checks and arguments of `run`.

    Each cloud's sample and frame are found from its points, so a subset or another order is fine.

    Args:
        clouds: A file, folder or zip archive in any format that `run` reads, an array, or a list
            of arrays.
        dataset: The dataset that was attacked. With `clean`, it only names the classes.
        clean: The clean clouds, where they are not the dataset's; in any form that `clouds` takes.
        labels: A `.npy` file or an array with the labels of `clean`, if that has none.
        up: The axis that is up in `clouds` and `clean`: `x`, `y` or `z`.
        mirrored: Whether they are mirror images, as the papers' y-up ModelNet files are. Left out,
            it is found from the points, or else from the file and its classes.
        points: The attack used only this many points from the start of each clean cloud.
        normalise: Whether the attack's code then centred and scaled them again.
        trust_order: Pair a cloud by its id or position if its points match no clean cloud.
        name: The attack's name in result tables; by default the file's name.
    """
    if up not in (None, *get_args(Axis)):
        raise RobenchError(f"judge: unknown axis '{up}' {did_you_mean(str(up), get_args(Axis))}")
    plugins = [plugins] if isinstance(plugins, str | Path) else list(plugins)
    file = cloud_set.read(clouds, "clouds")
    clean_data = None
    if dataset is not None:
        clean_data = read_dataset(Catalog(Plugins(plugins)).resolve("dataset", dataset))
    own_clean = None if clean_data and clean is None else _read_clean_clouds(file, clean)
    stated_frame = (own_clean.frame if own_clean else None) or file.frame
    if stated_frame and up in (None, stated_frame.up):
        up, mirrored = stated_frame.up, stated_frame.mirrored if mirrored is None else mirrored
    if own_clean:
        classes = (
            own_clean.classes or file.classes or tuple(clean_data.classes if clean_data else ())
        )
        clean_data = reference.as_dataset(
            own_clean, _labels_of(own_clean, file, labels), classes, up, mirrored
        )
        up, mirrored = clean_data.source_up, clean_data.source_mirrored
    elif labels is not None:
        raise RobenchError("--labels applies only to --clean clouds; a dataset has its own labels")
    assert clean_data is not None
    data = reference.as_attacked(clean_data, points, normalise)
    if own_clean and not file.settings:
        reference.check_scale(data, own_clean.source)

    axis_maps = _axis_maps(data, up, mirrored)
    pairing = Pairing(data, axis_maps, trust_order, check_normalising=normalise is None)
    by_label = {
        (name or file.name) + each.name.removeprefix(file.name): each for each in file.by_attack()
    }
    sets = {label: pairing.pair(each) for label, each in by_label.items()}
    _warn_of_unused(file)
    exported_threats, exported_seeds = (
        list(dict.fromkeys(file.settings.get(k, ()))) for k in ("threat", "seed")
    )
    own_threats = {}
    if exported_threats and not threats:
        for label, each in by_label.items():
            own = Threat.read(each.settings["threat"][0])
            own_threats[label] = str(own.model_copy(update={"queries": None}))
        threats = list(dict.fromkeys(own_threats.values()))
    if seed is None and len(exported_seeds) == 1 and exported_seeds[0].lstrip("-").isdecimal():
        seed = int(exported_seeds[0])
    # Target classes depend on the seed, so only robench's own export can have aimed at them.
    has_targets = exported_seeds == [str(seed)] and any(
        Threat.read(text).targeted for text in exported_threats
    )
    attacks = []
    for label, paired in sets.items():
        refuses = partial(_why_not_applicable, has_targets=has_targets, own=own_threats.get(label))
        declared = about(access="none", targeted=True, refuses=refuses)
        attacks.append(api.use(declared(_Replay(paired)), name=label))
    results = api.run(
        dataset=data,
        victims=victims,
        attacks=attacks,
        defenses=defenses,
        threats=threats,
        ids=_judged_ids(data, file, list(sets.values()), [ids] if isinstance(ids, str) else ids),
        limit=limit,
        seed=seed,
        draws=draws,
        device=device,
        out=out,
        plugins=plugins,
        progress=progress,
    )
    if own_clean and results.table()["clean_accuracy"].max() < _MIN_LIKELY_ACCURACY:
        logger.warning(
            "%s: most clean clouds are misclassified; check --up and the labels", own_clean.source
        )
    return results


def _axis_maps(data: Dataset, up: Axis | None, mirrored: bool | None) -> list[AxisMap]:
    """The axis maps that agree with `up` and `mirrored`, the most likely first."""
    if up is None:
        if mirrored is not None:
            raise RobenchError("--mirrored and --no-mirrored need --up, as in --up y --mirrored")
        return AXIS_MAPS
    if mirrored is not None:
        return [Frame(up, mirrored=mirrored).to_z_up]
    if up == data.source_up:
        likely_mirrored = data.source_mirrored
    else:
        likely_mirrored = up == "y" and registry.mirrored_when_y_up(
            data.classes, int(data.labels.max()) + 1
        )
    return [Frame(up, mirrored=each).to_z_up for each in (likely_mirrored, not likely_mirrored)]


def _why_not_applicable(
    threat: Threat, options: dict[str, Any], *, has_targets: bool, own: str | None
) -> str | None:
    if own and own != str(threat):
        return "its clouds were made under another threat"
    if threat.targeted and not has_targets:
        return "only an export of a targeted run with this seed is known to have these targets"
    return "the queries of other code cannot be counted" if threat.queries else None


@dataclass(eq=False)
class _Replay:
    """An attack that returns clouds which were made elsewhere."""

    paired: Paired

    def __call__(self, model: Model, batch: Batch, threat: Threat) -> list[Tensor]:
        rows, clouds = self.paired
        return [torch.tensor(clouds[rows[name]]) for name in batch.ids]


def _read_clean_clouds(file: CloudSet, clean: Any) -> CloudSet:
    if clean is not None:
        return cloud_set.read(clean, "clean")
    if not file.clean:
        raise RobenchError(f"{file.source}: name the clean clouds, with -d DATASET or --clean FILE")
    return reference.clean_part(file)


def _labels_of(clean: CloudSet, file: CloudSet, given: Any) -> Any:
    if given is not None:
        return cloud_set.read_labels(given, len(clean))
    # Should the two files differ in order, the pairing finds that their labels disagree.
    return file.labels if clean.labels is None and len(file) == len(clean) else clean.labels


def _warn_of_unused(file: CloudSet) -> None:
    if file.has_targets:
        logger.warning("%s: its targets are not used; any wrong class is a success", file.source)
    if file.violations:
        logger.warning(
            "%s: %d clouds broke the threat of their run, and were exported as the clean ones",
            file.source,
            file.violations,
        )


def _judged_ids(
    data: Dataset, file: CloudSet, sets: list[Paired], wanted: Sequence[str]
) -> list[str]:
    """The ids to evaluate, in the order of `run`, so that `--limit` selects the same samples."""
    common = set.intersection(*(set(each.rows) for each in sets))
    for name in wanted:
        if str(name) not in common:
            hint = did_you_mean(str(name), common)
            raise RobenchError(f"{file.source}: it has no cloud of the sample '{name}' {hint}")
    if not common:
        raise RobenchError(f"{file.source}: its attacks share no sample; export one at a time")
    if not wanted and any(len(each.rows) > len(common) for each in sets):
        logger.warning(
            "%s: judging the %d samples that all its attacks have", file.source, len(common)
        )
    return list(wanted) or [data.ids[row] for row in data.select() if data.ids[row] in common]
