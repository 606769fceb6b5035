"""What a dry run found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from robench.base.progress import clock
from robench.base.words import counted
from robench.render import Column, Row, Table, Value, render
from robench.results.cells import Cell
from robench.results.result import NAMES
from robench.results.table import Record
from robench.store.manifest import Shard

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Estimate:
    """One cell's samples, those that are stored, and one process's time for the rest."""

    samples: int = 0
    stored: int = 0
    seconds: float = 0.0
    at_least: bool = False


class Forecast:
    """The cells that a run would fill. `seconds` is its estimated time on this machine."""

    def __init__(
        self, cells: Mapping[Cell, Estimate], seconds: float, workers: int, shard: Shard | None
    ) -> None:
        self.seconds = seconds
        self._cells, self._workers, self._shard = cells, workers, shard

    @property
    def failures(self) -> list[str]:
        """What went wrong, for each component that failed its trial."""
        return list(dict.fromkeys(cell.record.error for cell in self._cells if cell.record.error))

    def table(self) -> "DataFrame":
        """One row for each cell."""
        from pandas import DataFrame

        return DataFrame(self._records())

    def _records(self) -> list[Record]:
        records = []
        for cell, estimate in self._cells.items():
            status, reason = "stored" if estimate.stored == estimate.samples else "to do", ""
            if cell.record.error or cell.record.not_applicable:
                status, reason = cell.status
            records.append(cell.names | vars(estimate) | {"status": status, "reason": reason})
        return records

    def render(self, format: str = "table") -> str:
        """As `table`, `json`, `csv`, `md`, `latex` or `html`."""
        records = self._records()
        kinds = [name for name in NAMES if name != "attack"]
        varying = [name for name in kinds if len({each[name] for each in records}) > 1] + ["attack"]
        facts = {n.title(): records[0][n] for n in kinds if n not in varying and records[0][n]}
        facts |= {"Shard": str(self._shard)} if self._shard else {}
        rows = [Row(tuple(each[name] for name in varying), _values(each)) for each in records]
        stored, samples = (sum(each[name] for each in records) for name in ("stored", "samples"))
        roughly = "at least" if any(each["at_least"] for each in records) else "about"
        workers = f", with up to {self._workers} workers" if self._workers else ""
        notes = [
            *dict.fromkeys(f"{e['status']}: {e['reason']}" for e in records if e["reason"]),
            f"{counted(len(records), 'cell')}; {stored} of {samples} verdicts are stored.",
            f"Estimated time: {roughly} {clock(self.seconds)} on this machine{workers}.",
            "A cell's time is that of one process; work that cells share counts for the first.",
        ]
        columns = [Column("samples"), Column("stored"), Column("time")]
        table = Table(varying, columns, rows, facts=facts, notes=notes, records=records)
        return render([table], format)

    def __repr__(self) -> str:
        return self.render()


def _values(record: Record) -> list[Value]:
    time = {"to do": ">" * record["at_least"] + clock(record["seconds"]), "not applicable": "n/a"}
    status = time.get(record["status"]) or record["status"]
    return [Value.of(record, "samples"), Value.of(record, "stored"), Value(status)]
