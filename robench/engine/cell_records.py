"""Filling in what the manifest says about a cell."""

from collections.abc import Sequence

from robench.base.frames import Frame
from robench.checkpoints import frame_of
from robench.components.component import Configured
from robench.engine.pipeline import Victim
from robench.engine.plan import Matrix
from robench.store.manifest import CellRecord, MetricRecord, Mode, Part, SampleList
from robench.tensors.networks import card_accuracy_of, weights_of
from robench.threats.threat import Threat


def sample_list_of(matrix: Matrix) -> SampleList:
    data = matrix.dataset
    return SampleList(
        dataset=data.name,
        note=data.note,
        fingerprint=data.fingerprint,
        size=len(data),
        classes=list(data.classes),
        ids=list(matrix.ids),
        frame=str(data.source_frame),
        spec=matrix.dataset_spec,
        selection=data.selection_of(matrix.ids),
    )


def new_record(
    matrix: Matrix, parts: dict[Part, Configured], threat: Threat, metrics: Sequence[Configured]
) -> CellRecord:
    """What is known before any component has run."""
    mode: Mode = "adaptive" if matrix.adaptive else "unaware"
    limits = threat.model_dump(exclude_defaults=True)
    return CellRecord(
        samples=matrix.samples_key,
        victim=parts["victim"].label,
        surrogate=parts["surrogate"].label if "surrogate" in parts else "",
        defense=parts["defense"].label,
        attack=parts["attack"].label,
        threat=str(threat),
        mode="transfer" if "surrogate" in parts else mode,
        suite=matrix.suite,
        seed=matrix.seed,
        draws_if_random=matrix.draws,
        ranked=threat.ranked,
        access=parts["attack"].about.access,
        options={
            **{str(kind): part.shown_options for kind, part in parts.items()},
            "threat": {name: str(limit).lower() for name, limit in limits.items()},
        },
        sources={kind: part.source for kind, part in parts.items()},
        versions={kind: part.fingerprint for kind, part in parts.items()},
        metrics=[
            MetricRecord(name=each.label, summary=each.about.summary, shown=each.about.shown)
            for each in metrics
        ],
    )


def describe_victim(records: Sequence[CellRecord], victim: Victim, version: str) -> None:
    """A model file may load its own weights, so only the built network tells which victim it is."""
    tensors = weights_of(victim.network)
    for record in records:
        record.versions["victim"] = version
        record.weights, record.tensors = victim.fingerprint, tensors
        record.shuffle, record.mixes_samples = victim.shuffle, victim.mixes_samples
        record.probabilities = victim.gives_probabilities
        record.card_accuracy = card_accuracy_of(victim.network)
        record.frame = str(frame_of(victim.network) or Frame())
