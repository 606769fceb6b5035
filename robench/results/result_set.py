"""The results that a view is asked to show."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from robench.results.ranks import ModelResults, counted, ranked_models
from robench.results.result import Result, Setting
from robench.suites import ranking_attack


class ResultSet:
    """The `shown` results, and the `context` that they were picked from, such as a whole run.

    A model's worst case is taken over the context, so that leaving out an attack flatters no model.
    """

    def __init__(self, shown: Sequence[Result], context: Sequence[Result] | None = None) -> None:
        self.shown = shown
        self.context = shown if context is None else context

    @property
    def is_split(self) -> bool:
        """Whether the shown results are split by class."""
        return any(each.class_name is not None for each in self.shown)

    def by_setting(self) -> list["ResultSet"]:
        """The parts whose results can be compared. The properties below describe one such part."""
        shown: dict[Setting, list[Result]] = defaultdict(list)
        context: dict[Setting, list[Result]] = defaultdict(list)
        for groups, results in ((shown, self.shown), (context, self.context)):
            for each in results:
                groups[each.setting].append(each)
        if len(shown) == 1 == len(context):
            return [self]
        return [ResultSet(results, context[setting]) for setting, results in shown.items()]

    @property
    def setting(self) -> Setting:
        return self.shown[0].setting

    @cached_property
    def ranking_attack(self) -> str:
        return ranking_attack()

    @cached_property
    def models(self) -> list[ModelResults]:
        """The models of the shown results, the most robust first."""
        wanted = {(each.victim, each.defense) for each in self.shown}
        results = (e for e in self.context if e.finished and (e.victim, e.defense) in wanted)
        return ranked_models(results, self.ranking_attack)

    @cached_property
    def facts(self) -> dict[str, str]:
        """What a reader must know of the setting, for the top of a table."""
        setting = self.setting
        note = f" ({setting.dataset_note})" if setting.dataset_note else ""
        facts = {
            "Dataset": setting.dataset + note,
            "Samples": f"{setting.extent}; seed {setting.seed}",
            "Suite": next(filter(None, (each.setting.suite for each in counted(self.shown))), ""),
            "Threat": setting.threat + ("" if setting.threat_model.ranked else " (not ranked)"),
        }
        versions = Counter(e.robench_version or "unknown" for e in self.shown if e.finished)
        if len(versions) > 1:
            counts = ", ".join(f"{count} by {name}" for name, count in sorted(versions.items()))
            facts["Versions"] = f"different versions of robench made these results ({counts})"
        return {name: text for name, text in facts.items() if text}
