"""What a query gives back."""

import json
from collections.abc import Iterator
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from tierce._features.query import answer_text
from tierce._features.query.answer_plot import plot
from tierce._features.query.listing import estimates_in
from tierce._features.query.shown import Shown
from tierce._io.destinations import Output
from tierce._io.table_files import table_output
from tierce._io.writers import writer_for
from tierce._jobs.estimates import Estimate
from tierce._jobs.results import AsFrame, JsonResult
from tierce._privacy.label import Label
from tierce._schema.columns import Untyped
from tierce._schema.schema import Schema
from tierce._storage.files import StrPath
from tierce._vault.json_pieces import json_pieces
from tierce._vault.lazy_lists import LazyList, LazyTable, parts_of
from tierce.errors import InputError

_ROWS_IN_A_PREVIEW = 60
_ENDINGS = (".csv", ".tsv", ".json", ".parquet", ".xlsx")


class Answer(AsFrame, JsonResult):
    """A query's noisy rows, with an interval on each number. All of it may be published."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record, self._label = record, Label(record["label"])
        self._shown = list(map(Shown.of, record["names"], record["columns"]))
        self._notes, self._is_stored = record["notes"], bool(record["is_stored"])

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A noisy column `n` comes with `n_low` and `n_high`. An end that is None is unbounded."""
        return list(LazyTable(self._columns))

    @property
    def mostly_noise(self) -> dict[str, list[int]]:
        """For each noisy column, the positions of the rows on which it says next to nothing."""
        return {c.name: list(c.mostly_noise) for c in self._shown if c.low is not None}

    @property
    def label(self) -> Label:
        return deepcopy(self._label)

    @property
    def notes(self) -> list[str]:
        """The limits that were chosen, and why any interval is open-ended."""
        return list(self._notes)

    @property
    def is_stored(self) -> bool:
        """Whether this is an earlier answer, given again for free."""
        return self._is_stored

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches([self._batch(slice(None))])

    def to_dict(self) -> dict[str, Any]:
        """The same as `to_json`, as plain data."""
        content: dict[str, Any] = json.loads("".join(json_pieces(self._content(), default=str)))
        return content

    def to_csv(self) -> str:
        return answer_text.as_csv(self._columns)

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write JSON or, with PATH.label.json beside it, CSV, TSV, Parquet or Excel."""
        write_rows(rows_output("query", Path(path)), self, self._label, overwrite)

    def plot(self) -> Any:
        """A Matplotlib figure, with a panel of error bars for each noisy column."""
        return plot(self._shown, self._confidence)

    def summary(self) -> str:
        """What it cost and how to read it, in plain words."""
        cost = answer_text.cost_text(self._label, self._is_stored)
        return "\n".join([*self._notes, cost, *self._origin.cautions])

    def _content(self) -> dict[str, Any]:
        return {
            "id": self._label.id,
            "rows": LazyTable(self._columns),
            "columns": [each.description() for each in self._shown],
            "mostly_noise": {c.name: c.mostly_noise for c in self._shown if c.low is not None},
            "notes": self._notes,
            "is_stored": self._is_stored,
            "label": self._label,
        }

    def _batch(self, rows: slice) -> pa.RecordBatch:
        arrays = [array for each in self._shown for array in each.as_arrow(rows)]
        return pa.record_batch(arrays, names=list(self._columns))

    def _reader(self) -> pa.RecordBatchReader:
        batches = map(self._batch, parts_of(len(self)))
        return pa.RecordBatchReader.from_batches(self._batch(slice(0)).schema, batches)

    def _list_estimates(self) -> Iterator[Estimate]:
        return estimates_in(self._shown)

    @property
    def _state(self) -> dict[str, Any]:
        return self._record | {"columns": list(map(_with_lists, self._record["columns"]))}

    @property
    def _state_to_keep(self) -> dict[str, Any]:
        return self._record

    @classmethod
    def _rebuilt(cls, public: dict[str, Any], state: Any) -> Self:
        return cls(state)

    @property
    def _columns(self) -> dict[str, LazyList]:
        return {name: values for each in self._shown for name, values in each.flat().items()}

    @property
    def _confidence(self) -> float:
        return float(self._label.treated_as_public["settings"]["confidence"])

    def __len__(self) -> int:
        return len(self._shown[0].values)

    def __str__(self) -> str:
        return answer_text.as_text(self._shown, self._confidence, len(self))

    def __repr__(self) -> str:
        return f"{self._preview()}\n{self.summary()}"

    def _preview(self) -> str:
        return answer_text.as_text(self._shown, self._confidence, _ROWS_IN_A_PREVIEW)

    def _repr_html_(self) -> str:
        return answer_text.as_html(
            self._shown, self._confidence, _ROWS_IN_A_PREVIEW, self.summary()
        )


def _with_lists(column: Any) -> Any:
    if isinstance(column, dict):
        return {name: _with_lists(part) for name, part in column.items()}
    return list(column) if isinstance(column, LazyList) else column


def rows_output(command: str, path: Path) -> Output:
    if not path.name.lower().removesuffix(".gz").endswith(_ENDINGS):
        raise InputError(f"Cannot tell the format of {path}. End it in {', '.join(_ENDINGS)}.")
    return Output(command, path) if path.suffix.lower() == ".json" else table_output(command, path)


def write_rows(output: Output, whole: Any, label: Label, overwrite: bool) -> None:
    """`whole` is a result that has both JSON and a table."""

    def fill(draft: Path) -> None:
        is_text = output.path.suffix.lower() in (".csv", ".tsv", ".gz")
        rows = whole._reader() if is_text and isinstance(whole, Answer) else whole.to_arrow()
        schema = Schema.model_construct(columns=dict.fromkeys(rows.schema.names, Untyped()))
        writer_for(output.path)(draft, rows, schema)

    def fill_with_json(draft: Path) -> None:
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(chain(whole._json_pieces(), "\n"))

    writer = fill if output.has_label else fill_with_json
    output.write(writer, label, inputs=whole._origin.inputs, overwrite=overwrite)
