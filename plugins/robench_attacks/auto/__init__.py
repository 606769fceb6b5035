"""A fixed ensemble of attacks, for a reliable robust accuracy."""

import torch

from robench import Batch, Clouds, Model, Threat, about, toolkit
from robench_attacks.auto.dropping import Dropping
from robench_attacks.auto.ensemble import Ensemble
from robench_attacks.auto.moving import Moving
from robench_attacks.auto.problem import NO_TARGET, Problem
from robench_attacks.auto.schedule import run_schedule

_about = about(changes=("moves", "adds", "drops"), targeted=True, stops_early=True)


@_about
def auto(model: Model, batch: Batch, threat: Threat) -> Clouds:
    """Run a fixed ensemble of attacks on the samples not yet fooled, in up to 2,000 passes each.

    With `--adaptive` it is the attack by which victims and defenses are ranked. Under `unbounded`
    it uses l2=4.
    """
    return _attack(model, batch, threat, 2000)


@_about
def auto_brief(model: Model, batch: Batch, threat: Threat) -> Clouds:
    """Run the first 200 passes of `auto`, for a quick look. Victims are not ranked by it."""
    return _attack(model, batch, threat, 200)


def _attack(model: Model, batch: Batch, threat: Threat, passes: int) -> Clouds:
    threat, clean = threat.or_else(l2=4.0), batch.points
    size, variants = clean.shape[1], torch.zeros_like(batch.labels)
    searches: list[Moving | Dropping] = []
    if threat.added or "moves" in threat.allows:
        searches.append(Moving(threat, min(threat.added or 0, size)))
    if threat.dropped and size > 1:
        searches.append(Dropping(threat, min(threat.dropped, size - 1)))

    aim = toolkit.Aim.of(batch, threat)
    targets = torch.full_like(variants, NO_TARGET)
    problem = Problem(model.averaged(1), clean, aim, batch.draws, threat, variants, targets)
    results = [Clouds.of(cloud[None]) for cloud in clean]
    rows = torch.arange(len(clean), device=clean.device)
    margins = clean.new_full(rows.shape, -torch.inf)
    # The searches share the passes equally, and the second gets the samples that are left.
    for number, search in enumerate(searches, 1):
        max_passes = passes * number // len(searches)
        ensemble = Ensemble(problem[rows], search.unchanged(clean[rows]), max_passes)
        run_schedule(ensemble, search)
        for index in (ensemble.fooled | (ensemble.best.margins > margins[rows])).nonzero():
            results[rows[index]] = ensemble.best.clouds[index]
        margins[rows] = ensemble.best.margins
        if not len(rows := rows[~ensemble.fooled]):
            break
    return Clouds.join(results)
