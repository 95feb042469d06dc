"""Rows that stand for nobody: totals, notes, units of measure and repeated headers.

Each would count as a person, and a total doubles a sum. Only the other rows can tell one from a
record, so none is ever dropped: the steward is stopped, with its line.
"""

from collections.abc import Iterator

from tierce._io.intake.findings import Finding, Tally
from tierce._io.intake.header_evidence import is_record
from tierce._io.intake.non_records.captions import notes, repeated_headers, second_headers
from tierce._io.intake.non_records.excerpt import Excerpt
from tierce._io.intake.non_records.totals import totals
from tierce._io.intake.raw import Positions, RawBatch, Source
from tierce._schema.schema import Schema
from tierce._schema.texts import cell_text

_UNREAD_COLUMNS = 30  # a label stands near the left edge
_KINDS = (
    (repeated_headers, "repeats the header, as where files were joined"),
    (second_headers, "looks like a second header, of labels or units"),
    (totals, "looks like a total or a summary of other rows"),
    (notes, "looks like a note or a heading"),
)


class NonRecords:
    """Wraps a source's batches, and keeps an excerpt of them to judge after the last one."""

    def __init__(self, source: Source, schema: Schema, is_large: bool) -> None:
        self._source, self._schema = source, schema
        self._excerpt: Excerpt | None = None
        self._is_whole = not (schema.records_only or is_large)
        self._is_vouched = bool(source.is_hand_made or schema.columns or schema.header is not None)

    def batches(self, positions: Positions) -> Iterator[RawBatch]:
        """A row's label may be in a column that is not read. Formats that only programs write are
        looked at only if they fit in one batch."""
        header, names = self._source.header, {at: name for name, at in positions.items()}
        if self._source.is_hand_made and self._is_whole:
            names = {at: f"\0{at}" for at in range(len(header))[:_UNREAD_COLUMNS]} | names
        watched = {names[at]: at for at in sorted(names)}
        for batch in self._source.batches(watched):
            yield RawBatch({name: batch.columns[name] for name in positions}, batch.places)
            # Only afterwards, so that a caller who peeks at the first batch leaves no trace.
            if self._is_vouched and not self._is_whole:
                continue
            if self._excerpt is None:
                spelt = {name: cell_text(header[at]) for name, at in watched.items()}
                self._excerpt = Excerpt(batch, spelt, self._schema)
            elif not self._source.is_hand_made:
                self._is_whole = False
            if self._is_whole:
                self._excerpt.add(batch)

    def findings(self) -> Iterator[Finding]:
        excerpt, source = self._excerpt, self._source
        if excerpt is None:
            return
        if not self._is_vouched and is_record(excerpt.names, excerpt.columns):
            text = (
                f"{source.name} has column names that look like somebody's record, and they would "
                "be published. If its file has no header, read it so (header=None in pandas). If "
                "they are names, give --header 1, or header = 1 in a schema."
            )
            yield Finding(None, text, stops=True)
        told: set[int] = set()
        for find, problem in _KINDS if self._is_whole and excerpt.count > 1 else ():
            if places := sorted({row.place for row in find(excerpt)} - told):
                told.update(places)
                yield self._finding(Tally(len(places), places), problem)

    def _finding(self, tally: Tally, problem: str) -> Finding:
        word, (first, *others) = self._source.place_word, tally.places
        more = f" So it is with {Tally(len(others), others).listed('more row', word)}."
        name = self._source.name.replace("The ", "the ", self._source.name.startswith("The "))
        text = (
            f"{word.capitalize()} {first} of {name} {problem}, and would count as a record."
            f"{more * bool(others)} Take such rows out. If every row is a record, give "
            "--records-only, or set records_only = true in the schema."
        )
        return Finding(None, text, tally, stops=True)
