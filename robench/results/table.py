"""What a table says, independent of the format in which `robench.render` writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Record = dict[str, Any]
"""One row of CSV or JSON. A rate `NAME` comes with its 95% interval, `NAME_low` and `NAME_high`."""


@dataclass(frozen=True)
class Tag:
    """A short remark, such as a flag, which HTML shows as a badge with its meaning as a tooltip."""

    text: str
    meaning: str = ""
    style: Literal["plain", "good", "warn"] = "plain"


@dataclass(frozen=True)
class Value:
    """What a table shows in one row and column.

    Attributes:
        text: The value as it is printed.
        interval: The two ends of its confidence interval, as they are printed.
        number: The value as a number, by which HTML sorts.
        bounds: For a rate, the ends of its interval as fractions. HTML draws them.
        link: A page of the same site, relative to the site's root.
        tags: Badges that HTML shows in place of the text.
    """

    text: str = ""
    interval: tuple[str, str] | None = None
    number: float | None = None
    bounds: tuple[float, float] | None = None
    link: str = ""
    tags: Sequence[Tag] = ()

    @classmethod
    def of(cls, record: Record, name: str, link: str = "") -> "Value":
        """Format one field of a record: a rate as a percentage, another number to three digits."""
        value = record.get(name)
        if value is None:
            return cls("-")
        low, high = record.get(f"{name}_low"), record.get(f"{name}_high")
        if low is not None and high is not None:
            text = "100%" if value == 1 else f"{value:.1%}"
            return cls(text, (f"{100 * low:.0f}", f"{100 * high:.0f}"), value, (low, high), link)
        if isinstance(value, float):
            text = f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}"
            return cls(text, number=value, link=link)
        return cls(str(value), number=value if isinstance(value, int) else None, link=link)

    @classmethod
    def tagged(cls, tags: Sequence[Tag]) -> "Value":
        """A value that consists of tags."""
        return cls(" ".join(tag.text for tag in tags), tags=tags)

    def interval_text(self, dash: str = "-") -> str:
        """The interval as `12-34`, or as `-1 to 2` where a dash could be taken for a sign."""
        if self.interval is None:
            return ""
        return (" to " if "-" in "".join(self.interval) else dash).join(self.interval)


@dataclass(frozen=True)
class Column:
    """A column of values.

    Attributes:
        heading: Its name.
        numeric: Whether it is aligned to the right and sorted by number.
        main: HTML shows this column first, in bold, and draws its interval as a bar.
        detail: A terminal leaves this column out, to save width.
    """

    heading: str
    numeric: bool = True
    main: bool = False
    detail: bool = False


@dataclass(frozen=True)
class Row:
    """One row of a table.

    Attributes:
        names: What the row is about, from the most general to the most specific.
        values: One for each column.
        rank: Its rank among the rows that differ from it in the last name only.
        link: A page of the same site, relative to the site's root.
        remarks: Lines that HTML shows under the name.
        filters: What the menus of an HTML table select it by. The default is its names.
    """

    names: tuple[str, ...]
    values: Sequence[Value]
    rank: int | None = None
    link: str = ""
    remarks: Sequence[str] = ()
    filters: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """A table, with everything that a reader needs to interpret it.

    Attributes:
        name_headings: The headings of the rows' names.
        columns: The columns of values.
        rows: The rows, in order.
        title: A few words above it.
        facts: What all rows share, such as the dataset. Consecutive tables state a fact once.
        legend: Sentences on how to read it. A report with several tables prints each once.
        notes: Warnings about these rows. One that starts with `failed` or `flag` is highlighted.
        records: What CSV and JSON hold, if that is more than the printed names and numbers.
        name: Its name in links and file names.
        heatmap: The colour in which HTML shades each value by its rate, if it does.
        chart: A table that HTML draws as curves in place of this one. Its rows are named by panel
            and curve, its columns are evenly spaced along the x axis, and its title labels that.
    """

    name_headings: Sequence[str]
    columns: Sequence[Column]
    rows: Sequence[Row]
    title: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    legend: Sequence[str] = ()
    notes: Sequence[str] = ()
    records: Sequence[Record] | None = None
    name: str = "table"
    heatmap: Literal["", "blue", "orange"] = ""
    chart: "Table | None" = None

    @property
    def ranked(self) -> bool:
        """Whether it has a column of ranks."""
        return any(row.rank for row in self.rows)

    def to_records(self) -> list[Record]:
        """Its rows for CSV and JSON."""
        if self.records is not None:
            return list(self.records)
        return [
            dict(zip(self.name_headings, row.names, strict=True))
            | {
                column.heading: value.text if value.number is None else value.number
                for column, value in zip(self.columns, row.values, strict=True)
            }
            for row in self.rows
        ]
