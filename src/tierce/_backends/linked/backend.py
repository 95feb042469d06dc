"""The backend for linked tables: a histogram backend for each, and the families of their rows."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._backends.choose import histogram_backend, session_of
from tierce._backends.linked.kinship import Kinship, Table
from tierce._backends.open_columns import OpenColumns
from tierce._backends.sessions import Stored
from tierce._privacy.backend import HistogramBackend
from tierce._privacy.plans.histogram import Axis
from tierce._privacy.plans.links import LinkAxis, Links
from tierce._schema.codes import Codes
from tierce._schema.columns import Column
from tierce._schema.schema import Schema
from tierce._schema.tree import Tree
from tierce.errors import InputError

_CELL_BYTES, _WEIGHT_BYTES = 1 << 28, 1 << 27


class LinkedBackend:
    def __init__(self, tree: Tree, tables: Mapping[str, Stored], files: Mapping[str, Any]) -> None:
        """`files` has each table's Parquet file or Arrow table, unless it is in a database."""
        session_of(tables)  # in different places, one person's ids might be read differently
        self.tree, self.schemas = tree, {name: each.schema for name, each in tables.items()}
        units = {name: each.unit for name, each in self.schemas.items() if each.unit}
        if units.keys() != tables.keys() or units.keys() != tree.schemas.keys():
            raise ValueError("Linked tables are those of the tree, and each has a unit.")
        if len({unit.ids for unit in units.values()}) > 1:
            raise InputError(
                f"{' and '.join(tables)} need the same setting for ids, or a person could count "
                "as two. Give one --ids, or one ids in their schemas' unit."
            )
        self._tables = {
            name: Table(_alone(each, files[name], name == tree.root), units[name], each.schema)
            for name, each in tables.items()
        }
        self._first_schemas = {name: each.backend.schema for name, each in self._tables.items()}
        self._orders: dict[str, Axis] = {}
        self._kinship: tuple[object, Kinship] | None = None
        self._cells, self._weights = _Memo(_CELL_BYTES), _Memo(_WEIGHT_BYTES)

    @classmethod
    def of_arrow(cls, tree: Tree, tables: Mapping[str, pa.Table]) -> Self:
        """From rows in memory that already have their schemas' types."""
        stored = {n: Stored(s, tables[n], tables[n].column_names) for n, s in tree.schemas.items()}
        return cls(tree, stored, tables)

    @property
    def kinship(self) -> Kinship:
        """For the present readings and orders. Whatever was counted under others is forgotten."""
        state = [each.backend.revision for each in self._tables.values()], dict(self._orders)
        if not self._kinship or self._kinship[0] != state:
            self._kinship = None
            self._cells, self._weights = _Memo(_CELL_BYTES), _Memo(_WEIGHT_BYTES)
            self._kinship = state, Kinship(self.tree, self._tables, dict(self._orders))
        return self._kinship[1]

    def table(self, name: str) -> tuple[HistogramBackend, Schema]:
        return cast(HistogramBackend, self._tables[name].backend), self._first_schemas[name]

    def coded_columns(self, table: str) -> Mapping[str, Column]:
        return self._tables[table].backend.coded_columns

    def order_by(self, table: str, axis: Axis) -> None:
        self._orders[table] = axis

    def link_weights(self, plans: Sequence[Links], is_l1: bool) -> Iterator[Codes]:
        kinship = self.kinship
        for plan in plans:
            yield self._weights.of((plan, is_l1), partial(self._counted, kinship, plan, is_l1))

    def _counted(self, kinship: Kinship, plan: Links, is_l1: bool) -> Codes:
        families = kinship.families(plan.table)
        codes_of = families.of_parents if plan.of_parents else families.codes

        def cells(each: LinkAxis) -> NDArray[np.int32]:
            small = np.min_scalar_type(-each.axis.size)
            key = plan.table, plan.of_parents, each
            return self._cells.of(key, lambda: each.cells(codes_of).astype(small)).astype(np.int32)

        units = families.units if plan.of_parents else kinship.units(plan.table)
        return plan.weights(list(map(cells, plan.axes)), units, is_l1)


class _Memo:
    """Past its size, it drops the arrays that have been unused for longest."""

    def __init__(self, most_bytes: int) -> None:
        self._arrays: dict[Hashable, NDArray[Any]] = {}
        self._room = most_bytes

    def of(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        if (array := self._arrays.pop(key, None)) is None:
            array = make()
            self._room -= array.nbytes
            while self._room < 0 and self._arrays:
                self._room += self._arrays.pop(next(iter(self._arrays))).nbytes
        self._arrays[key] = array
        return array


def _alone(table: Stored, file: Any, is_root: bool) -> OpenColumns:
    """A table as the methods for one table see it: with no key, and no bound unless it is the
    root. The keys still take part in the shuffle of a unit's rows."""
    unit = table.schema.unit
    assert unit
    hidden = {name for name in (unit.key, unit.within) if name}
    changes = {"max_rows": 1 if is_root else None, "key": None, "within": None}
    own = unit.model_copy(update=changes | ({"order": None} if unit.order in hidden else {}))
    schema = table.schema.model_copy(update={"unit": own})
    backend = histogram_backend(replace(table, schema=schema), file)
    assert isinstance(backend, OpenColumns)
    for name in hidden & schema.columns.keys():
        backend.read_as(name, None)
    return backend
