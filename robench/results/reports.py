"""Which views a report shows."""

from typing import Any

from robench.base.errors import RobenchError
from robench.results.layout import check_columns
from robench.results.result_set import ResultSet
from robench.results.table import Table
from robench.results.views import find_view, view_names

# Giving one of these options asks for its view.
_VIEW_OF_OPTION = {"defenses": "models", "mce": "mce", "across": "across"}


def report_tables(results: ResultSet, view: str | None = None, **options: Any) -> list[Table]:
    """The tables of the view that is named or that an option implies, or else the usual ones."""
    options = {name: value for name, value in options.items() if value}
    implied = (_VIEW_OF_OPTION.get(name) for name in options)
    if len(names := list(dict.fromkeys(filter(None, (view, *implied))))) > 1:
        raise RobenchError(f"the options ask for the views {' and '.join(names)}; choose one")
    options.pop("defenses", None)
    if columns := options.get("columns"):
        check_columns((each.record() for each in results.shown), columns)
    if names or options or results.is_split:
        return find_view(names[0] if names else "cells").tables(results, **options)
    return [table for part in results.by_setting() for table in _usual_tables(part)]


def _usual_tables(results: ResultSet) -> list[Table]:
    """Each result once, and the models' worst cases if an attack has known their defenses."""
    direct = ResultSet([each for each in results.shown if not each.surrogate])
    tables = find_view("cells").tables(direct)
    if len(direct.shown) < len(results.shown):
        tables += find_view("transfer").tables(results)
    if any(each.mode == "adaptive" for each in results.shown):
        tables += find_view("models").tables(results)
    return tables


def page_tables(results: ResultSet) -> list[Table]:
    """The tables of a run's HTML page or of a leaderboard: every view that has a position."""
    views = [view for view in map(find_view, view_names()) if view.position is not None]
    views.sort(key=lambda view: view.position or 0)
    tables = []
    for part in results.by_setting():
        # With no finished result, the cells say what went wrong.
        for view in views if part.models else [find_view("cells")]:
            tables += view.tables(part)
    return tables
