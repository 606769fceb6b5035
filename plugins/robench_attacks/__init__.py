"""The built-in attacks."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import robench

_ATTACKS = {
    "advpc": "advpc.advpc",
    "aof": "aof.aof",
    "apgd": "apgd.apgd",
    "auto": "auto.auto",
    "auto-brief": "auto.auto_brief",
    "chamfer": "chamfer.chamfer_attack",
    "eotpg": "eotpg.eotpg",
    "fgm": "fgm.fgm",
    "geoa3": "geoa3.geoa3",
    "gp": "gp.gradient_projection",
    "ifgm": "fgm.ifgm",
    "jgba": "jgba.jgba",
    "kim": "kim.kim",
    "knn": "knn.knn",
    "l3a": "l3a.l3a",
    "mifgm": "fgm.mifgm",
    "minimal": "minimal.minimal",
    "nudge": "nudge.nudge",
    "nudge-evolution": "nudge_evolution.nudge_evolution",
    "pgd": "pgd.pgd",
    "random": "random.random_change",
    "saliency-drop": "saliency_drop.saliency_drop",
    "si-adv": "si_adv.si_adv",
    "si-adv-query": "si_adv.si_adv_query",
    "simba": "simba.simba",
    "xiang": "xiang.perturb",
    "xiang-add": "xiang.add",
    "xiang-clusters": "xiang_clusters.clusters",
    "xiang-objects": "xiang_objects.objects",
    "corrupt-scale": "corruptions.scale",
    "corrupt-jitter": "corruptions.jitter",
    "corrupt-rotate": "corruptions.rotate",
    "corrupt-drop-global": "corruptions.drop_global",
    "corrupt-drop-local": "corruptions.drop_local",
    "corrupt-add-global": "corruptions.add_global",
    "corrupt-add-local": "corruptions.add_local",
}


@robench.hookimpl
def robench_attacks() -> dict[str, Callable[..., Any]]:
    places = {name: place.split(".") for name, place in _ATTACKS.items()}
    return {
        name: getattr(import_module(f"{__name__}.{module}"), function)
        for name, (module, function) in places.items()
    }


@robench.hookimpl
def robench_rankings() -> dict[str, Callable[..., Any]]:
    from robench_attacks import rankings

    return {"gradient": rankings.gradient, "random": rankings.random}
