"""`robench.judge`."""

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
    """Score clouds that other code made, under the referee of `run`, and with its arguments.

    Each cloud's sample and frame are found from its points, so a subset or another order is fine.

    Args:
        clouds: A file, folder or zip archive in any format that `run` reads, an array, or a list
            of arrays.
        dataset: What the clouds were made from. With `clean`, it only names the classes.
        clean: The clean clouds, where they are not the dataset's; in any form that `clouds` takes.
        labels: A `.npy` file or an array with the labels of `clean`, if that has none.
        up: The axis that is up in `clouds` and `clean`: `x`, `y` or `z`.
        mirrored: Whether they are mirror images, as the papers' y-up ModelNet files are. Left out,
            it is found from the points, or else from the file and its classes.
        points: The attack began from this many first points of each clean cloud.
        normalise: Whether the attack's code then centred and scaled them again.
        trust_order: Pair by id, or else by position, where the points do not show the sample.
        name: What tables call the attack; by default the file's name.
    """
    if up not in (None, *get_args(Axis)):
        raise RobenchError(f"judge: unknown axis '{up}' {did_you_mean(str(up), get_args(Axis))}")
    plugins = [plugins] if isinstance(plugins, str | Path) else list(plugins)
    file = cloud_set.read(clouds, "clouds")
    named = None
    if dataset is not None:
        named = read_dataset(Catalog(Plugins(plugins)).resolve("dataset", dataset))
    own = None if named and clean is None else _own_clean(file, clean)
    stated = (own.frame if own else None) or file.frame
    if stated and up in (None, stated.up):
        up, mirrored = stated.up, stated.mirrored if mirrored is None else mirrored
    if own:
        classes = own.classes or file.classes or tuple(named.classes if named else ())
        named = reference.as_dataset(own, _labels_of(own, file, labels), classes, up, mirrored)
        up, mirrored = named.source_up, named.source_mirrored
    elif labels is not None:
        raise RobenchError("--labels are those of the --clean clouds; a dataset has its own")
    assert named is not None
    data = reference.as_attacked(named, points, normalise)
    if own and not file.settings:
        reference.check_scale(data, own.source)

    axis_maps = _axis_maps(data, up, mirrored)
    pairing = Pairing(data, axis_maps, trust_order, check_normalising=normalise is None)
    sets = {
        (name or file.name) + each.name.removeprefix(file.name): pairing.pair(each)
        for each in file.by_attack()
    }
    _warn_of_unused(file)
    made_under, made_with = (
        list(dict.fromkeys(file.settings.get(k, ()))) for k in ("threat", "seed")
    )
    if not threats:
        threats = [str(Threat.read(t).model_copy(update={"queries": None})) for t in made_under]
    if seed is None and len(made_with) == 1 and made_with[0].lstrip("-").isdecimal():
        seed = int(made_with[0])
    # Targets follow from the seed, so only an export of robench's knows them.
    has_targets = made_with == [str(seed)] and any(
        Threat.read(text).targeted for text in made_under
    )
    declared = about(
        access="none", targeted=True, refuses=partial(_why_not_applicable, has_targets=has_targets)
    )
    results = api.run(
        dataset=data,
        victims=victims,
        attacks=[api.use(declared(_Replay(paired)), name=label) for label, paired in sets.items()],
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
    if own and results.table()["clean_accuracy"].max() < _MIN_LIKELY_ACCURACY:
        logger.warning(
            "%s: most clean clouds are misclassified; see --up and the labels", own.source
        )
    return results


def _axis_maps(data: Dataset, up: Axis | None, mirrored: bool | None) -> list[AxisMap]:
    """Those that the options leave open, the likeliest first."""
    if up is None:
        if mirrored is not None:
            raise RobenchError("--mirrored and --no-mirrored need --up, as in --up y --mirrored")
        return AXIS_MAPS
    if mirrored is not None:
        return [Frame(up, mirrored=mirrored).to_z_up]
    if up == data.source_up:
        usual = data.source_mirrored
    else:
        usual = up == "y" and registry.mirrored_when_y_up(data.classes, int(data.labels.max()) + 1)
    return [Frame(up, mirrored=each).to_z_up for each in (usual, not usual)]


def _why_not_applicable(
    threat: Threat, options: dict[str, Any], *, has_targets: bool
) -> str | None:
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


def _own_clean(file: CloudSet, clean: Any) -> CloudSet:
    if clean is not None:
        return cloud_set.read(clean, "clean")
    if not file.clean:
        raise RobenchError(
            f"{file.source}: name what its clouds were made from, as -d DATASET or --clean FILE"
        )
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
    """In the order of `run`, so that a limit takes the same samples, and one table holds both."""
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
