"""The referee: it runs an attack on a copy of everything, and judges the clouds itself."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robench.base.data import Dataset
from robench.base.verdicts import NO_ANSWER
from robench.components.component import Configured
from robench.engine.attacked_model import AttackedModel
from robench.engine.oracles import FirstSuccess, PassCounter, explaining
from robench.engine.pipeline import Classifier, Pipeline, Victim
from robench.engine.tracing import Trace, contributions
from robench.store.blocks import Columns
from robench.tensors.clouds import Clouds
from robench.tensors.draws import Draws, derive_seed
from robench.tensors.isolation import isolated
from robench.threats.admission import admit, admit_queries
from robench.threats.threat import Threat
from robench.toolkit.aim import Aim
from robench.toolkit.batch import Batch
from robench.toolkit.model import Model, Oracle


@dataclass(frozen=True, eq=False)
class Referee:
    """Attacks and judges the samples of one dataset, with one seed, on one device."""

    dataset: Dataset
    seed: int
    device: torch.device

    def clean(self, ids: Sequence[str]) -> Tensor:
        """A fresh copy of the clean clouds."""
        return self._tensor(self.dataset.points, ids)

    def labels(self, victim: Victim, ids: Sequence[str]) -> NDArray[np.int64]:
        """The true classes, as indices into the victim's logits."""
        return self.dataset.labels_for(victim.classes)[self.dataset.select(ids=ids)]

    def targets(self, victim: Victim, ids: Sequence[str]) -> NDArray[np.int64]:
        """A target class for each sample, with the same name for every order of the logits."""
        count = victim.class_count
        by_name = np.argsort(victim.classes) if len(victim.classes) == count else np.arange(count)
        offsets = 1 + self._draws(ids, "target").integers(count - 1).cpu().numpy()
        return by_name[(by_name.argsort()[self.labels(victim, ids)] + offsets) % count]

    def accuracy(self, victim: Victim, ids: Sequence[str]) -> float:
        """The share of these clean clouds that an undefended victim classifies correctly."""
        with isolated(self.seed, self.device, gradients=False):
            logits = victim(Clouds.of(self.clean(ids)), self._draws(ids, "trial"))
        return float((logits.argmax(1).cpu().numpy() == self.labels(victim, ids)).mean())

    def attack(
        self,
        attack: Configured,
        attacked_model: AttackedModel,
        threat: Threat,
        ids: Sequence[str],
        *,
        trace: bool = False,
    ) -> Columns:
        """Run an attack on some samples. A cloud that breaks the threat counts as clean."""
        victim, clean, about = attacked_model.victim, self.clean(ids), attack.about
        counter, recorder = PassCounter(len(ids)), Trace(clean, victim.class_count)
        with isolated(derive_seed(self.seed, *ids, "attack"), self.device, gradients=True):
            copy, shuffles = attacked_model.copy(), self._draws(ids, "attack's shuffles")

            def oracle_of(classify: Classifier) -> Oracle:
                counted = counter.counting(lambda clouds, rows: classify(clouds, shuffles[rows]))
                return recorder.recording(counted) if trace else counted

            shared = about.access, self.clean(ids), counter.forward, np.arange(len(ids))
            oracle, stopper, bare = oracle_of(copy), None, None
            if attacked_model.gives_verdicts and about.stops_early and not threat.unbounded:
                aim = Aim.of(self._batch(victim, ids), threat)
                oracle = stopper = FirstSuccess(oracle, clean, aim, threat)
            if attacked_model.adaptive:
                bare = Model(victim.is_random, 1, oracle_of(copy.victim), *shared)
            repeats = attacked_model.repeats if about.access == "gradients" else 1
            model = Model(attacked_model.is_random, repeats, oracle, *shared, bare)
            run = partial(attack, model, self._batch(victim, ids), threat.model_copy())
            started = time.perf_counter()
            with explaining(about.access):
                clouds, violations = stopper.run(run) if stopper else admit(threat, clean, run())
            seconds = time.perf_counter() - started
        if threat.queries:
            clouds, violations = admit_queries(threat, clean, clouds, violations, counter.forward)
        columns = {
            "points": clouds.points.cpu().numpy(),
            "mask": clouds.mask.cpu().numpy(),
            "violation": np.array(violations),
            "forward_passes": counter.forward,
            "backward_passes": counter.backward,
            "blind_passes": counter.blind,
            "attack_seconds": np.full(len(ids), seconds / len(ids)),
        }
        if trace:
            columns |= recorder.columns() | self._contributions(attacked_model, clouds, ids)
        return columns

    def _contributions(
        self, attacked_model: AttackedModel, attacked: Clouds, ids: Sequence[str]
    ) -> Columns:
        def classify(variants: Clouds, sample: int) -> Tensor:
            with isolated(self.seed, self.device, gradients=False):
                return attacked_model(variants, self._draws([ids[sample]] * len(variants), "trace"))

        labels = torch.from_numpy(self.labels(attacked_model.victim, ids))
        return contributions(classify, self.clean(ids), attacked, labels)

    def votes(
        self, pipeline: Pipeline, clouds: Clouds, ids: Sequence[str], draws: int
    ) -> NDArray[np.int64]:
        """The class that the pipeline gives each cloud in each draw, `[B, draws]`.

        Each cloud and draw is a call of its own: not even rounding depends on the batch, and a
        defense that draws once for its whole batch still gets independent draws.
        """
        votes = np.full((len(ids), draws), NO_ANSWER)
        for row, (name, cloud) in enumerate(zip(ids, clouds.unbind(), strict=True)):
            for draw in range(draws):
                seed = derive_seed(self.seed, name, f"judge {draw}")
                # A defense may run an optimiser. Nothing else requires gradients, so this is free.
                with isolated(seed, self.device, gradients=True):
                    logits = pipeline(
                        cloud[None].clone(),
                        self._draws([name], f"defense {draw}"),
                        self._draws([name], f"judge's shuffle {draw}"),
                    )[0]
                if not logits.isnan().any():
                    votes[row, draw] = int(logits.argmax())
        return votes

    def certificates(self, pipeline: Pipeline, threat: Threat, ids: Sequence[str]) -> Columns:
        """The class that the defense proves for each clean cloud, if it gives such proofs."""
        if not pipeline.defense.about.certifies:
            return {}
        with isolated(derive_seed(self.seed, *ids, "certify"), self.device, gradients=False):
            proven = pipeline.certify(self.clean(ids), threat, self._draws(ids, "certify"))
        return {"certified": proven.cpu().numpy()}

    def _batch(self, victim: Victim, ids: Sequence[str]) -> Batch:
        normals = self.dataset.normals
        return Batch(
            points=self.clean(ids),
            labels=torch.from_numpy(self.labels(victim, ids)).to(self.device),
            targets=torch.from_numpy(self.targets(victim, ids)).to(self.device),
            ids=tuple(ids),
            draws=self._draws(ids, "attack"),
            given_normals=None if normals is None else self._tensor(normals, ids),
        )

    def _tensor(self, array: NDArray[np.float32], ids: Sequence[str]) -> Tensor:
        return torch.from_numpy(array[self.dataset.select(ids=ids)]).to(self.device)

    def _draws(self, ids: Sequence[str], purpose: str) -> Draws:
        return Draws.seeded(self.seed, ids, purpose, self.device)
