"""An in-memory store, so that a worker can evaluate a block of samples without the run folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robench.store.blocks import Columns, Store, stack_ragged


class MemoryStore:
    """A store that is filled from another. `written` lists what must be copied back to that one."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, Columns]] = defaultdict(dict)
        self.written: list[tuple[str, Sequence[str], Columns, bool]] = []

    def fill(self, source: Store, key: str, ids: Sequence[str], *, content: bool = True) -> None:
        """Copy these samples' results from `source`. With `content=False`, copy only their ids."""
        missing = set(source.missing(key, ids))
        if held := [name for name in ids if name not in missing]:
            self._keep(key, held, source.read(key, held) if content else {})

    def ids(self, key: str) -> list[str]:
        return list(self._rows[key])

    def missing(self, key: str, ids: Sequence[str]) -> list[str]:
        return [name for name in ids if name not in self._rows[key]]

    def read(self, key: str, ids: Sequence[str]) -> Columns:
        rows = [self._rows[key][name] for name in ids]
        names = [name for name in rows[0] if all(name in row for row in rows)]
        return {name: stack_ragged([row[name] for row in rows]) for name in names}

    def write(
        self, key: str, ids: Sequence[str], columns: Mapping[str, Any], *, complete: bool = True
    ) -> None:
        arrays = {name: np.asarray(values) for name, values in columns.items()}
        self.written.append((key, ids, arrays, complete))
        if complete:
            self._keep(key, ids, arrays)

    def _keep(self, key: str, ids: Sequence[str], columns: Columns) -> None:
        for row, name in enumerate(ids):
            self._rows[key][name] = {column: held[[row]] for column, held in columns.items()}
