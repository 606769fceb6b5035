"""A fixed ensemble, for a robustness figure that can be trusted."""

import torch

from robench import Batch, Clouds, Model, Threat, about, toolkit
from robench_attacks.auto.contest import Contest
from robench_attacks.auto.dropping import Dropping
from robench_attacks.auto.field import Field
from robench_attacks.auto.moving import Moving
from robench_attacks.auto.schedule import hold

_about = about(changes=("moves", "adds", "drops"), targeted=True, stops_early=True)


@_about
def auto(model: Model, batch: Batch, threat: Threat) -> Clouds:
    """Run a fixed ensemble on the survivors, in at most 2,000 passes a sample.

    With `--adaptive` it is the attack by which victims and defenses are ranked. Under `unbounded`
    it takes l2=4.
    """
    return _ensemble(model, batch, threat, 2000)


@_about
def auto_brief(model: Model, batch: Batch, threat: Threat) -> Clouds:
    """The first 200 passes of `auto`, for a first look or a slow defense. It earns no rank."""
    return _ensemble(model, batch, threat, 200)


def _ensemble(model: Model, batch: Batch, threat: Threat, passes: int) -> Clouds:
    threat, clean = threat.or_else(l2=4.0), batch.points
    size, styles = clean.shape[1], torch.zeros_like(batch.labels)
    searches: list[Moving | Dropping] = []
    if threat.added or "moves" in threat.allows:
        searches.append(Moving(threat, min(threat.added or 0, size)))
    if threat.dropped and size > 1:
        searches.append(Dropping(threat, min(threat.dropped, size - 1)))

    aim = toolkit.Aim.of(batch, threat)
    field = Field(model.averaged(1), clean, aim, batch.draws, threat, styles, styles - 1)
    results = [Clouds.of(cloud[None]) for cloud in clean]
    rows, margins = torch.arange(len(clean)).to(styles), clean.new_full(styles.shape, -torch.inf)
    for turn, search in enumerate(searches, 1):
        contest = Contest(
            field[rows], search.unchanged(clean[rows]), passes * turn // len(searches)
        )
        hold(contest, search)
        for place in (contest.fooled | (contest.best.margins > margins[rows])).nonzero():
            results[rows[place]] = contest.best.clouds[place]
        margins[rows] = contest.best.margins
        if not len(rows := rows[~contest.fooled]):
            break
    return Clouds.join(results)
