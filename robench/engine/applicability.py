"""Why an attack is not applicable. Each function gives the reason, or ""."""

from robench.components.component import SHUFFLE, Configured
from robench.engine.pipeline import Victim
from robench.threats.threat import Threat

_VERBS = {"moves": "moved", "adds": "added", "drops": "dropped"}


def under_threat(attack: Configured, threat: Threat) -> str:
    facts = attack.about
    if facts.changes and not threat.allows & set(facts.changes):
        done = " or ".join(facts.changes)
        forbidden = " or ".join(_VERBS[change] for change in facts.changes)
        return f"it {done} points, and the threat lets none be {forbidden}"
    if threat.targeted and not facts.targeted:
        return "it does not declare that it can aim at a target"
    if threat.queries and facts.access == "gradients":
        return "a limit on queries allows no gradients, and it does not declare access='scores'"
    return (facts.refuses and facts.refuses(threat, attack.options)) or ""


def on_victim(attack: Configured, victim: Configured) -> str:
    """An attack without gradients may not bring the victim itself as its surrogate."""
    own = [_network(each) for each in attack.options.values() if isinstance(each, Configured)]
    if attack.about.access != "gradients" and _network(victim) in own:
        return f"its surrogate is {victim.component.name} itself, which is no black box"
    return ""


def in_transfer(threat: Threat, surrogate: Victim, victim: Victim) -> str:
    first, second = ((sorted(each.classes), each.class_count) for each in (surrogate, victim))
    if threat.targeted and first != second:
        return "the surrogate's classes are not the victim's, so they share no targets"
    return ""


def _network(victim: Configured) -> tuple[object, ...]:
    options = {name: value for name, value in victim.options.items() if name != SHUFFLE.name}
    return victim.component.function, options
