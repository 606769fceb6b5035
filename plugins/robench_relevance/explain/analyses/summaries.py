"""An analysis's main results as a table for the terminal."""

from collections.abc import Mapping, Sequence
from math import isnan

import pandas as pd

from robench.render import Column, Row, Table, Value

_HEADINGS = {"shapes": "n", "scored": "n", "whole_shape": "whole"}
_BASELINES = {
    "whole_shape": "whole: the same measure for the whole shape, taken as one part.",
    "random": "random: the same measure for as many random points as are salient.",
    "nearest": "nearest: a supervised baseline, the part of the nearest labelled point.",
}


def summary_table(
    title: str,
    results: pd.DataFrame,
    names: Sequence[str],
    columns: Sequence[str],
    *,
    main: str = "",
    notes: Sequence[str] = (),
) -> Table:
    """Some columns of the results, with fractions in per cent.

    Args:
        names: The columns that name a row.
        columns: The columns of values.
        main: The column that holds the salient points' result, which is headed `salient`.
    """
    headings = _HEADINGS | {main: "salient"}
    return Table(
        names,
        [Column(headings.get(name, name.replace("_", " "))) for name in columns],
        [
            Row(tuple(row[name] for name in names), [_value(row, name) for name in columns])
            for row in results.to_dict("records")
        ],
        title,
        notes=notes,
        legend=[
            "Ranges are 95% intervals.",
            *(_BASELINES[name] for name in columns if name in _BASELINES),
        ],
    )


def _value(row: Mapping[str, float], name: str) -> Value:
    if isinstance(row[name], int):
        return Value(str(row[name]))
    value, low, high = (100 * row[name + suffix] for suffix in ("", "_low", "_high"))
    text = f"{value:+.1f}" if name.startswith("over_") else f"{value:.1f}"
    # The intervals of the less important columns are left to the CSV file, to fit 80 columns.
    if name in (*_BASELINES, "too_few") or isnan(low):
        return Value(text)
    return Value(text, (f"{low:.1f}", f"{high:.1f}"))
