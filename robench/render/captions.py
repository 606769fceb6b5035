"""The text around a sequence of tables, without repetition."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from robench.results.table import Table


def without_repeats(tables: Sequence[Table]) -> Iterator[Table]:
    """The tables with only the text that a reader has not yet seen.

    A fact is stated when it changes. The legends, and the notes that hold for every table, follow
    the last table.
    """
    shared = [note for t in tables[:1] for note in t.notes if all(note in o.notes for o in tables)]
    legend = list(dict.fromkeys(sentence for table in tables for sentence in table.legend))
    stated: dict[str, str] = {}
    for position, table in enumerate(tables, 1):
        facts = {name: text for name, text in table.facts.items() if stated.get(name) != text}
        stated = dict(table.facts)
        if position == len(tables):
            yield replace(table, facts=facts, legend=legend)
        else:
            notes = [note for note in table.notes if note not in shared]
            yield replace(table, facts=facts, legend=(), notes=notes)
