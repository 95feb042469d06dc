"""What a validation gives back, and what a trial does."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from tierce._features.query.answer import rows_output, write_rows
from tierce._features.query.answer_text import as_csv, cost_text, printable
from tierce._features.text_table import TextTable
from tierce._features.validation import text
from tierce._features.validation.verdicts import STANDS
from tierce._jobs.estimates import Estimate
from tierce._jobs.results import AsFrame, JsonResult
from tierce._jobs.wire import packed, unpacked
from tierce._privacy.label import Label
from tierce._storage.files import StrPath
from tierce.errors import InputError

FORMAT = 1
_ROWS_IN_A_PREVIEW, _MOST_READINGS = 60, 12
_TEXTS = ("term", "group", "verdict", "reading")


class Validation(AsFrame, JsonResult):
    """One analysis on synthetic rows and on the real ones. All of it may be published."""

    def __init__(self, comparison: dict[str, Any], real: Any) -> None:
        self._comparison, self._real = comparison, real

    @property
    def rows(self) -> list[dict[str, Any]]:
        """For each estimate: `synthetic`, `real` and their `difference`, each with its interval,
        the intervals' `overlap`, the `verdict` with its `reading`, and any `budget_to_settle`."""
        return deepcopy(list(self._comparison["rows"]))

    @property
    def stands(self) -> bool | None:
        """True if every conclusion stands, False if any is contradicted, and otherwise None."""
        stands: bool | None = self._comparison["stands"]
        return stands

    @property
    def conclusion(self) -> str:
        """The verdicts together, in plain words."""
        return str(self._comparison["conclusion"])

    @property
    def real(self) -> Any:
        """What the plain call gives, such as a `Regression`."""
        return self._real

    @property
    def notes(self) -> list[str]:
        return list(self._comparison["notes"])

    @property
    def label(self) -> Label:
        """That of the real result. The comparison adds nothing to its cost."""
        return Label(self._real.label)

    @property
    def is_stored(self) -> bool:
        """Whether the real result was paid for earlier, so that this was free."""
        return bool(self._real.is_stored)

    def summary(self) -> str:
        """The conclusion, why any estimate does not simply stand, and the cost."""
        return "\n".join(map(printable, [self.conclusion, *self._remarks]))

    def to_arrow(self) -> pa.Table:
        columns = self._columns
        kinds = [pa.string() if name in _TEXTS else pa.float64() for name in columns]
        return pa.table(list(map(pa.array, columns.values(), kinds)), names=list(columns))

    def to_csv(self) -> str:
        return as_csv(self._columns)

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write JSON or, with PATH.label.json beside it, CSV, TSV, Parquet or Excel."""
        write_rows(rows_output("validate", Path(path)), self, self.label, overwrite)

    def _content(self) -> dict[str, Any]:
        paid = {"real": self._real.to_dict(), "is_stored": self.is_stored, "label": self.label}
        return {"id": self.label["id"], **self._comparison, **paid}

    @property
    def _state(self) -> dict[str, Any]:
        return {"format": FORMAT, "real": packed(self._real) | {"public": None}}

    @classmethod
    def _rebuilt(cls, public: dict[str, Any], state: Any) -> Self:
        if state["format"] != FORMAT:
            raise InputError(f"The validation has format {state['format']}. Upgrade Tierce.")
        own = {k: v for k, v in public.items() if k not in ("id", "real", "is_stored", "label")}
        return cls(own, unpacked(state["real"] | {"public": public["real"]}))

    @property
    def _columns(self) -> dict[str, list[Any]]:
        rows = self._comparison["rows"]
        return {name: [row[name] for row in rows] for name in rows[0]}

    @property
    def _remarks(self) -> list[str]:
        rows = self._comparison["rows"]
        others = [row for row in rows if row["verdict"] != STANDS] if rows[1:] else []
        readings = [
            f"{text.name_of(row['term'], row['group'])}. {row['reading']}"
            for row in others[:_MOST_READINGS]
        ]
        if more := len(others[_MOST_READINGS:]):
            readings.append(f"The other {more:,} have their `reading` in the rows.")
        return [*readings, *self.notes, cost_text(self.label, self.is_stored)]

    def __len__(self) -> int:
        return len(self._comparison["rows"])

    def _table(self, most: int) -> TextTable:
        cells = text.of_comparisons(self._comparison["rows"][:most])
        return TextTable(self.conclusion, *cells, [*_rest(len(self), most), *self._remarks])

    def __str__(self) -> str:
        return self._table(len(self)).as_text()

    def __repr__(self) -> str:
        return self._table(_ROWS_IN_A_PREVIEW).as_text()

    def _repr_html_(self) -> str:
        return self._table(_ROWS_IN_A_PREVIEW).as_html()


@dataclass(frozen=True, repr=False)
class Trial(AsFrame):
    """An analysis on a server's published synthetic rows. It was free.

    Each of its `estimates` has `term`, `group`, `value`, `low` and `high`. `result` is what the
    call gives with `noise=False`; a query and a t-test have none. `forecast` has the margins that
    the real rows would give, at several budgets.
    """

    estimates: list[dict[str, Any]]
    result: Any
    notes: list[str]
    forecast: dict[str, Any]

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.estimates)

    def __repr__(self) -> str:
        forecast, asked = self.forecast, self.forecast["asked"]
        budget = f"{forecast['measure']} {forecast['amounts'][asked]:g}"
        margins = [
            f"At {budget}, the real {each['name']} should have a margin of about {margin:.3g}."
            for each in forecast["margins"]
            if not each["doubt"] and (margin := each["values"][asked])
        ]
        remarks = [*_rest(len(self.estimates), _ROWS_IN_A_PREVIEW), *self.notes, *margins]
        if not (listed := [Estimate(**each) for each in self.estimates[:_ROWS_IN_A_PREVIEW]]):
            return "\n".join(map(printable, ["There are no estimates.", *remarks]))
        cells = text.of_estimates(listed)
        return TextTable("On the synthetic rows, for free", *cells, remarks).as_text()


def _rest(count: int, most: int) -> list[str]:
    return [f"... and {count - most:,} more rows"] * (count > most)
