"""A column of an answer, in Python's own types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import from_list, from_numpy
from tierce._schema.columns import EPOCH
from tierce._vault.lazy_lists import LazyList, parts_of

ARROW_TYPES = {
    **dict.fromkeys(("number", "null"), pa.float64()),
    "integer": pa.int64(),
    "text": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "datetime": pa.timestamp("s"),
}
# The endings of the columns that give sampling error alone, that with noise, and the interval.
POPULATION = {
    "se": "_se",
    "total_se": "_total_se",
    "low": "_population_low",
    "high": "_population_high",
}
_ROUNDINGS = {"values": np.rint, "low": np.floor, "high": np.ceil}


@dataclass(frozen=True)
class Shown:
    name: str
    kind: str
    values: Sequence[Any]
    low: Sequence[Any] | None
    high: Sequence[Any] | None
    mostly_noise: Sequence[int]  # rising
    margins: Sequence[int]  # the rows on which this key is rolled up
    labels: dict[str, str]
    population: dict[str, Sequence[Any]] = field(default_factory=dict)  # by `POPULATION`'s keys

    @classmethod
    def of(cls, name: str, stored: dict[str, Any]) -> "Shown":
        kind, own = stored["kind"], {part: stored[part] for part in _ROUNDINGS}
        own, population = (
            {part: _as_array(values, kind) for part, values in parts.items() if values is not None}
            for parts in (own, stored.get("population", {}))
        )
        every = [*own.values(), *population.values()]
        if kind == "integer" and any(((x >= 2.0**63) | (x <= -(2.0**63))).any() for x in every):
            kind = "number"
        ends, others = (
            {part: _typed(values, kind, part) for part, values in parts.items()}
            for parts in (own, population)
        )
        noisy, margins, labels = (stored[part] for part in ("mostly_noise", "margins", "labels"))
        figures = ends["values"], ends.get("low"), ends.get("high")
        return cls(name, kind, *figures, noisy, margins, labels, dict(others))

    def description(self) -> dict[str, Any]:
        """What JSON's rows do not tell: a date from a text, or a total from a missing key."""
        return {
            "name": self.name,
            "type": self.kind,
            "labels": self.labels,
            "totals": list(self.margins),
        }

    def flat(self) -> dict[str, Any]:
        if self.low is None or self.high is None:
            return {self.name: self.values}
        return {
            self.name: self.values,
            f"{self.name}_low": self.low,
            f"{self.name}_high": self.high,
            **{self.name + POPULATION[part]: values for part, values in self.population.items()},
        }

    def as_arrow(self, rows: slice) -> list[pa.Array]:
        errors = [self.name + POPULATION[part] for part in ("se", "total_se")]
        return [
            _as_arrow(values, rows, ARROW_TYPES["number" if name in errors else self.kind])
            for name, values in self.flat().items()
        ]


def distinct_names(names: tuple[str, ...], has_population: bool = False) -> list[str]:
    """SQL allows a name twice, and a row's keys do not."""
    taken: set[str] = set()
    distinct, endings = [], ["", "_low", "_high", *(POPULATION.values() if has_population else ())]
    for name in names:
        unused, number = name, 1
        while taken & (own := {unused + ending for ending in endings}):
            number += 1
            unused = f"{name}_{number}"
        taken |= own
        distinct.append(unused)
    return distinct


def _as_array(values: Sequence[Any], kind: str) -> NDArray[Any]:
    """A new answer has arrays, and one that was stored has lists."""
    if isinstance(values, LazyList):
        values = values.array  # type: ignore[assignment]
    return np.asarray(values, object if kind in ("text", "boolean") else float)


def _typed(values: NDArray[Any], kind: str, part: str) -> LazyList:
    if kind not in _CONVERSIONS or part not in _ROUNDINGS:
        return LazyList(values)
    if any(
        (values[at] > np.floor(values[at])).any() for at in parts_of(len(values))
    ):  # or it needs no copy
        values = _ROUNDINGS[part](values)
    return LazyList(values, _CONVERSIONS[kind])


def _moment(unit: str, ticks: float) -> date | datetime | None:
    try:
        moment = EPOCH + timedelta(**{unit: ticks})
    except OverflowError:
        return None
    return moment.date() if unit == "days" else moment


_CONVERSIONS: dict[str, Callable[[float], Any]] = {
    "integer": int,
    "date": partial(_moment, "days"),
    "datetime": partial(_moment, "seconds"),
}


def _as_arrow(values: LazyList, rows: slice, kind: pa.DataType) -> pa.Array:
    """Numbers and texts go round `pa.array`, which loads pandas."""
    if kind not in (pa.int64(), pa.float64()):
        return (pa.array if pa.types.is_temporal(kind) else from_list)(values[rows], kind)
    is_valid = ~np.isnan(floats := values.array[rows])
    numbers = np.zeros(len(floats), np.int64 if kind == pa.int64() else np.float64)
    np.copyto(numbers, floats, "unsafe", is_valid)
    return from_numpy(numbers, is_valid)
