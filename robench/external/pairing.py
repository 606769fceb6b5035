"""Pairing each attacked cloud with its clean sample. An uncertain pairing is an error."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.frames import AXIS_MAPS, IDENTITY, AxisMap
from robench.external.cloud_file import Cloud, CloudFile
from robench.external.cloud_set import CloudSet
from robench.external.reference import normalised
from robench.external.search import NOT_FOUND, ROUNDING, Matcher

logger = logging.getLogger("robench")

# An unbounded attack may change a few clouds beyond recognition.
_MAX_UNMATCHED_FRACTION = 0.1
_MAX_RESCALING = 1.25
_MIN_NORMALISING_SHIFT = 1e-4
_CLOUDS_FOR_SCALE = 256


class Paired(NamedTuple):
    """Attacked clouds, and for each sample id the row of its cloud."""

    rows: dict[str, int]
    clouds: CloudFile


@dataclass(frozen=True, eq=False)
class Pairing:
    """Pairs clouds with the samples of one dataset.

    Attributes:
        axis_maps: The candidate maps from the clouds' axes to the dataset's, the most likely first.
        trust_order: Whether ids, or else positions, decide where the points match no sample.
        check_normalising: Whether to look for signs that the clean clouds were normalised again.
    """

    data: Dataset
    axis_maps: Sequence[AxisMap]
    trust_order: bool
    check_normalising: bool

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.data.points)

    def pair(self, file: CloudSet) -> Paired:
        """Find each cloud's sample, and give the cloud the sample's frame and order of points."""
        to_z_up = self._axis_map(file)
        expected = self._expected_samples(file)
        if file.clean:
            expected = self._samples_of_clean(file, file.clean, to_z_up, expected)
        samples, clouds = self._matcher.find(file.clouds, to_z_up, expected)
        trusted = self.trust_order or bool(file.clean)
        samples = self._with_unmatched(file, samples, expected, trusted)
        self._check_no_duplicates(file, samples)
        self._check_labels(file, samples)
        if not trusted:
            self._check_normalising(file, samples, clouds)
        self._warn_of_other_sizes(file)
        return Paired({self.data.ids[sample]: row for row, sample in enumerate(samples)}, clouds)

    def _axis_map(self, file: CloudSet) -> AxisMap:
        likeliest = self.axis_maps[0]
        if len(self.axis_maps) == 1:
            return likeliest
        found = self._matcher.axis_map_of(file.clean or file.clouds, self.axis_maps)
        if found is None and self.trust_order and len(self.axis_maps) == len(AXIS_MAPS):
            raise RobenchError(f"{file.source}: its points do not show which axis is up; give --up")
        if (chosen := found or likeliest) != IDENTITY:
            logger.warning("%s: its axes (x, y, z) are read as %s", file.source, chosen)
        return chosen

    def _expected_samples(self, file: CloudSet) -> NDArray[np.int64]:
        """The sample that each cloud's id, or else its position, points to."""
        rows = {name: row for row, name in enumerate(self.data.ids)}
        if file.ids is not None and set(file.ids) <= rows.keys():
            return np.array([rows[name] for name in file.ids])
        # Names that the dataset lacks, such as 1.ply, 10.ply, 2.ply, make any order doubtful.
        ordered = file.ids is None and len(file) <= len(self.data)
        return np.arange(len(file)) if ordered else np.full(len(file), NOT_FOUND)

    def _samples_of_clean(
        self, file: CloudSet, clean: CloudFile, to_z_up: AxisMap, expected: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        def is_sample(cloud: Cloud, sample: int) -> bool:
            own = self.data.points[sample]
            fits = sample != NOT_FOUND and cloud.shape == own.shape
            return fits and np.allclose(to_z_up(cloud), own, rtol=0, atol=ROUNDING)

        if all(map(is_sample, clean, expected)):
            return expected
        samples, _ = self._matcher.find(clean, to_z_up, expected)
        for row, cloud, sample in zip(file.rows, clean, samples, strict=True):
            if not is_sample(cloud, sample):
                raise RobenchError(
                    f"{file.source}: its clean cloud {row} is not in {self.data.name}; to "
                    "judge against its own clean clouds, leave -d, --clean, --points and "
                    "--normalise out"
                )
        return samples

    def _with_unmatched(
        self, file: CloudSet, samples: NDArray[np.int64], expected: NDArray[np.int64], trusted: bool
    ) -> NDArray[np.int64]:
        """Pair the unmatched clouds by id or position, if that agrees with all the matched ones."""
        unmatched = samples == NOT_FOUND
        if not unmatched.any():
            return samples
        finite = np.array([np.isfinite(cloud).all() for cloud in file.clouds])
        few = not unmatched.all() and (unmatched & finite).mean() <= _MAX_UNMATCHED_FRACTION
        in_order = (expected != NOT_FOUND).all() and (samples == expected)[~unmatched].all()
        first = int(unmatched.argmax())
        problem = (
            f"{file.source}: {unmatched.sum()} of {len(file)} clouds (the first is cloud "
            f"{file.rows[first]}) match no clean cloud of {self.data.name} point by point"
        )
        if not (in_order and (few or trusted)):
            raise RobenchError(f"{problem}; {self._advice(file.clouds[first], in_order)}")
        logger.warning(
            "%s, and are paired by id or position; l2 and linf compare the points row by row",
            problem,
        )
        return expected

    def _advice(self, cloud: Cloud, in_order: bool) -> str:
        if not np.isfinite(cloud).all():
            return "that one has NaN or infinite values: remove it, or give each cloud's `id`"
        size = self.data.points.shape[1]
        choices = ["if they were made from another sampling, give that as --clean FILE"]
        if len(cloud) < size:
            choices.append(
                f"if the attack used the first {len(cloud)} of {size} points, "
                f"give --points {len(cloud)}"
            )
        if len(self.axis_maps) < len(AXIS_MAPS):
            choices.append("if they use other axes, check --up and --mirrored")
        if in_order:
            choices.append("if they were resampled, give --trust-order")
        elif self.trust_order:
            choices = ["--trust-order needs the dataset's ids, or no ids and the dataset's order"]
        return "; ".join(choices)

    def _check_no_duplicates(self, file: CloudSet, samples: NDArray[np.int64]) -> None:
        seen: dict[int, int] = {}
        for row, sample in zip(file.rows, samples, strict=True):
            if seen.setdefault(sample, row) != row:
                raise RobenchError(
                    f"{file.source}: clouds {seen[sample]} and {row} were both made from the "
                    f"sample '{self.data.ids[sample]}'; keep one cloud for each sample"
                )

    def _check_labels(self, file: CloudSet, samples: NDArray[np.int64]) -> None:
        if file.labels is None:
            return
        by_name = bool(file.classes and self.data.classes)
        own = _class_names(file.labels, file.classes if by_name else ())
        true = _class_names(self.data.labels[samples], self.data.classes if by_name else ())
        if (wrong := own != true).any():
            first = int(wrong.argmax())
            raise RobenchError(
                f"{file.source}: {wrong.sum()} of {len(file)} labels disagree with "
                f"{self.data.name}: cloud {file.rows[first]} has the label {own[first]}, and its "
                f"sample '{self.data.ids[samples[first]]}' has {true[first]}. If the classes are "
                "only numbered otherwise, save their names as `classes`, or leave the labels out"
            )

    def _check_normalising(
        self, file: CloudSet, samples: NDArray[np.int64], clouds: CloudFile
    ) -> None:
        """Refuse clouds with another scale or centre, which would count as perturbation."""
        size = self.data.points.shape[1]
        finite = (
            row
            for row, cloud in enumerate(clouds)
            if len(cloud) >= size and np.isfinite(cloud).all()
        )
        complete_rows = list(islice(finite, _CLOUDS_FOR_SCALE))
        if not complete_rows:
            return
        clean = self.data.points[samples[complete_rows]]
        attacked = np.stack([clouds[row][:size] for row in complete_rows]).astype(np.float64)
        if self.check_normalising and _contains_shifts(attacked - clean, normalised(clean) - clean):
            raise RobenchError(
                f"{file.source}: the attack's code seems to have centred and scaled the clean "
                "clouds again; give --normalise if so, and --no-normalise if not"
            )
        scale = float(np.median(_median_radius(attacked) / _median_radius(clean)))
        if not 1 / _MAX_RESCALING < scale < _MAX_RESCALING:
            raise RobenchError(
                f"{file.source}: its clouds are {scale:.3g} times the size of {self.data.name}'s; "
                "scale them back, or if the attack itself did that, give --trust-order"
            )

    def _warn_of_other_sizes(self, file: CloudSet) -> None:
        size, sizes = self.data.points.shape[1], set(file.clouds.sizes)
        if sizes != {size} and not file.clean:
            logger.warning(
                "%s: its clouds have %s points and the clean ones %d; the difference counts as "
                "dropped or added",
                file.source,
                " to ".join(map(str, sorted({min(sizes), max(sizes)}))),
                size,
            )


def _class_names(labels: NDArray[np.int64], classes: Sequence[str]) -> NDArray[np.str_]:
    return np.array([classes[label] if label < len(classes) else str(label) for label in labels])


def _median_radius(clouds: NDArray[np.floating]) -> NDArray[np.float64]:
    centred = clouds - np.median(clouds, axis=1, keepdims=True)
    return np.median(np.linalg.norm(centred, axis=2), axis=1).clip(ROUNDING)


def _contains_shifts(perturbations: NDArray[np.float64], shifts: Cloud) -> bool:
    """Whether the perturbations include the `shifts` that normalising again would cause.

    They do if their least-squares coefficient on the shifts is consistently near 1, or if
    subtracting the shifts makes them clearly smaller.
    """
    measurable = np.abs(shifts).max((1, 2)) > _MIN_NORMALISING_SHIFT
    if not measurable.any():
        return False
    perturbations, shifts = perturbations[measurable], shifts[measurable]
    before, after = (
        np.square(each).sum((1, 2)) for each in (perturbations, perturbations - shifts)
    )
    coefficients = (perturbations * shifts).sum((1, 2)) / np.square(shifts).sum((1, 2))
    standard_error = coefficients.std() / np.sqrt(len(coefficients))
    is_consistent = (
        len(coefficients) >= 8 and 0.5 < coefficients.mean() < 1.5 and standard_error < 0.2
    )
    return bool(is_consistent or np.median(after / before.clip(ROUNDING**2)) < 0.7)
