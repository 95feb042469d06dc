"""Linked tables must give a person the same id, or a join would protect each half apart.

Tables that are in different places, or whose ids have different settings, cannot be read together.
The ids of the others are compared when one is added.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from tierce._arrays import from_numpy
from tierce._backends.remote.places import Place
from tierce._io.intake import id_checks
from tierce._io.intake.findings import Finding, refuse_stops
from tierce._io.intake.id_checks import Overlap
from tierce._io.intake.id_reader import unit_ids
from tierce._io.intake.repeats import as_table
from tierce._io.intake.spool import Spool
from tierce._schema.schema import Schema, Unit
from tierce._schema.tree import require_one_kind_of_unit
from tierce._vault.catalogue import Catalogue, Entry

Keep = Callable[[pa.Table], None]


class Links:
    """Of a table that is being added, to the others under the same account. `tell` takes notes
    for the steward."""

    def __init__(
        self,
        catalogue: Catalogue,
        name: str,
        account: str,
        schema: Schema,
        tell: Callable[[list[str]], None],
    ) -> None:
        self._catalogue, self._name, self._account = catalogue, name, account
        self._schema, self._tell = schema, tell

    @contextmanager
    def checking(self, keep: Keep) -> Iterator[Keep]:
        """Passes rows on to `keep`. Their ids are compared at the end of the block."""
        self._check_units()
        unit, own, overlaps = self._schema.unit, Spool(), {}
        if not unit or not [*self._comparable(None)]:
            yield keep
            return

        def keep_and_note(rows: pa.Table) -> None:
            keep(rows)
            own.add(rows.select([unit.column]))

        yield keep_and_note
        for name, entry, its_unit in self._comparable(None):
            theirs = entry.parts([its_unit.column])
            sides = ((batch.column(0) for batch in each) for each in (own.batches(), theirs))
            overlaps[name] = _overlap_of(unit, *sides)
        self._judge(unit, overlaps)

    def check_at(self, place: Place) -> None:
        from tierce._io.intake.remote import compare_ids

        self._check_units()
        overlaps = {}
        for name, entry, _ in self._comparable(place.url):
            assert entry.place
            with place.session() as session:
                other = entry.place, entry.schema
                overlaps[name] = compare_ids(session, (place, self._schema), other)
        if unit := self._schema.unit:
            self._judge(unit, overlaps)

    def _check_units(self) -> None:
        """Wherever the tables are, since one cap stands for one kind of unit."""
        for name, entry in self._others():
            require_one_kind_of_unit({self._name: self._schema, name: entry.schema})

    def _judge(self, unit: Unit, overlaps: Mapping[str, Overlap]) -> None:
        found = [each for pair in overlaps.items() for each in id_checks.of_link(unit, *pair)]
        found += id_checks.of_no_shared_ids(unit, overlaps)
        refuse_stops(found)
        if found:
            self._tell([each.text for each in found])

    def _comparable(self, url: str | None) -> Iterator[tuple[str, Entry, Unit]]:
        unit = self._schema.unit
        for name, entry in self._others():
            its_unit, its_url = entry.schema.unit, entry.place and entry.place.url
            if unit and its_unit and its_unit.ids == unit.ids and its_url == url:
                yield name, entry, its_unit

    def _others(self) -> Iterator[tuple[str, Entry]]:
        if not self._schema.unit:
            return
        for name in filter(self._catalogue.is_confidential, self._catalogue.names()):
            with self._catalogue.opened(name) as entry:
                if name != self._name and entry.account == self._account:
                    yield name, entry


def split_ids(
    unit: Unit, other: str, own: Iterable[pa.Array], theirs: Iterable[pa.Array]
) -> list[Finding]:
    """Finds ids that differ from one in the other table only in how they are spelt."""
    return list(id_checks.of_link(unit, other, _overlap_of(unit, own, theirs)))


def _overlap_of(unit: Unit, own: Iterable[pa.Array], theirs: Iterable[pa.Array]) -> Overlap:
    both = Spool()
    for side, batches in enumerate((own, theirs)):
        for ids in batches:
            both.add(_side(unit, side, pa.chunked_array(ids).combine_chunks()))
    if not both.count:
        return Overlap(0, 0, False)
    with as_table(both) as run:
        return Overlap.of(run, "spooled")


def _side(unit: Unit, side: int, ids: pa.Array) -> pa.Table:
    """Under a setting for ids, intake has already given each person one spelling."""
    sides, texts = from_numpy(np.full(len(ids), side, np.int8)), ids.cast(pa.string())
    loose = texts if unit.ids else unit_ids(texts, "loose")
    return pa.table({"side": sides, "id": texts, "loose": loose})
