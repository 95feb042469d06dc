"""CSV and its kin."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierce._arrays import from_numpy, from_texts
from tierce._io.intake import header
from tierce._io.intake.allowance import TEXT_CELLS, Allowance
from tierce._io.intake.header_evidence import columns_of
from tierce._io.intake.lines import MAX_LINE_LENGTH, lines_of, top_lines
from tierce._io.intake.raw import BATCH_CELLS, Positions, RawBatch, RawColumn, Source, Use
from tierce._io.intake.stray_quotes import swallows_rows
from tierce._schema.formula_escape import unescaped
from tierce._schema.schema import Schema
from tierce.errors import InputError

SEPARATORS = ",;\t|"
MAX_CELLS_IN_A_ROW = 200_000
_TOP_CHARACTERS = 1 << 19
_HEADER_CHARACTERS = 1 << 15  # past its first line
_BATCH_CHARACTERS = 1 << 24
_CELLS_TO_PACK = 1 << 13  # Python's strings are packed while they are still in the CPU's cache


class _Counted:
    """Limits a row's length, since the csv module would join any number of lines into one."""

    def __init__(self, lines: Iterator[str], path: Path) -> None:
        self._lines, self._path = lines, path
        self.characters = self.row_start = 0

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.characters += len(line)
            if self.characters - self.row_start > MAX_LINE_LENGTH:
                raise InputError(
                    f"{self._path} has a row past the limit of {MAX_LINE_LENGTH:,} characters."
                )
            yield line


@dataclass(frozen=True)
class _Layout:
    separator: str
    top: list[list[str]]  # the row that starts on each of the top lines
    first: int  # the header's line from 0 or, if there is no header, the first row's

    @property
    def width(self) -> int:
        return len(self.top[self.first])

    @property
    def evenness(self) -> float:
        """The share of the later rows that are as wide as the first."""
        rows = [row for row in self.top[self.first + 1 :] if header.filled(row)]
        return sum(len(row) == self.width for row in rows) / len(rows) if rows else 1

    @cached_property
    def amounts(self) -> list[int]:
        """The columns that hold numbers or dates."""
        columns = columns_of(self.top[self.first + 1 :], self.width)
        return [at for at, below in enumerate(columns) if below.are_amounts]


def open_delimited(path: Path, schema: Schema, use: Use) -> Source:
    lines = lines_of(path, schema.encoding)
    top = list(_top(lines, path))
    if not "".join(top).strip():
        raise InputError(f"{path} is empty. It needs at least a header row.")
    layout = _layout(top, schema, path)
    settings: dict[str, Any] = {}
    rows = [*layout.top[: layout.first], *_rows(top[layout.first :], layout.separator)]
    place = f"Line {layout.first + 1} of {path}"
    if schema.columns and schema.header is None:
        header.refuse_records_above(rows, layout.first, place)
    elif schema.header is None and not header.holds_names(rows, layout.first, use, place):
        settings["header"] = False
        schema = schema.model_copy(update=settings)
    counted = _Counted(chain(top[layout.first :], lines), path)
    reader = _reader(counted, layout.separator, strict=True)
    with_names = not header.has_no_header(schema)
    try:
        names = list(map(unescaped, next(reader))) if with_names else layout.top[layout.first]
    except csv.Error as error:
        raise _malformed(path, layout.first + 1, error) from None
    layout = replace(layout, top=rows)
    spans_lines = reader.line_num > 1 and not schema.multiline_cells
    if spans_lines and swallows_rows(names, layout.separator, len(names), layout.amounts):
        raise _stray_quote(path, layout.first + 1)
    if not with_names:
        names = header.names_by_position(names, schema, str(path))
    batches = partial(_batches, reader, counted, layout, names, schema, path)
    return Source(str(path), names, batches, "line", settings | {"separator": layout.separator})


def _top(lines: Iterator[str], path: Path) -> Iterator[str]:
    characters = 0
    for number, line in enumerate(top_lines(lines, header.TOP_ROWS)):
        if max(map(line.count, SEPARATORS)) >= MAX_CELLS_IN_A_ROW:
            raise InputError(
                f"Line {number + 1} of {path} is past the limit of {MAX_CELLS_IN_A_ROW:,} cells."
            )
        yield line
        characters += len(line)
        if characters > _TOP_CHARACTERS and number > header.MAX_TITLE_ROWS:
            return


def _reader(lines: Any, separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    """The rows up to the first that is malformed."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        for row in _reader(lines, separator):
            rows.append(list(map(unescaped, row)))
    return rows or [[]]


def _split(top: list[str], separator: str) -> list[list[str]]:
    """The row that starts on each line, since a title may have a quote that is not closed.

    A name in quotes may run over several lines.
    """

    def row(start: int) -> list[str]:
        later = top[start + 1 : 2 * header.MAX_TITLE_ROWS]
        fitting = sum(size < _HEADER_CHARACTERS for size in accumulate(map(len, later)))
        lines = top[start : start + 1 + fitting]
        try:
            return list(map(unescaped, next(_reader(lines, separator), [])))
        except csv.Error:
            return []

    return list(map(row, range(len(top))))


def _layout(top: list[str], schema: Schema, path: Path) -> _Layout:
    separators = schema.separator or SEPARATORS
    if schema.columns and schema.header is None:
        return _layout_by_names(top[: 2 * header.MAX_TITLE_ROWS], separators, schema, path)
    if header.has_no_header(schema):
        fixed = next(number for number, line in enumerate(top) if line.strip())
    elif isinstance(schema.header, int):
        fixed = schema.header - 1
        if fixed >= len(top) or not top[fixed].strip():
            raise InputError(f"Line {fixed + 1} of {path} holds no header. Check the number.")
    else:
        fixed = None
    splits = [(separator, _split(top, separator)) for separator in separators]
    options = [
        _Layout(s, rows, header.first_full(rows) if fixed is None else fixed) for s, rows in splits
    ]
    wide = [option for option in options if option.width > 1]
    if not wide:
        return options[-1]  # one column, whose cells may hold commas
    best = max(wide, key=lambda o: (o.evenness > 0.5, -o.first, o.width, o.evenness))
    # Were two separators to fit, one more row could change how all the others are split.
    if sum(option.first == best.first and option.evenness == 1 for option in wide) > 1:
        raise InputError(
            f"More than one separator fits the lines of {path}. "
            'Name it with --separator or in the schema: separator = ";".'
        )
    return best


def _layout_by_names(top: list[str], separators: str, schema: Schema, path: Path) -> _Layout:
    """The first line, and separator, that give the most of the schema's names."""
    splits = {separator: _split(top, separator) for separator in separators}
    found = {separator: header.best_named(rows, schema) for separator, rows in splits.items()}
    separator = max(found, key=lambda each: (found[each][0], -found[each][1]))
    if not found[separator][0]:
        raise InputError(
            f"{path} has no header row that names the schema's columns, such as "
            f"{schema.names_read[0]}. It should be CSV text with the names in its first "
            f"{header.MAX_TITLE_ROWS} lines, separated by commas, semicolons, tabs or bars. "
            "If it has no header, set header = false in the schema."
        )
    return _Layout(separator, splits[separator], found[separator][1])


def _batches(
    reader: Any,
    counted: _Counted,
    layout: _Layout,
    names: list[str],
    schema: Schema,
    path: Path,
    positions: Positions,
) -> Iterator[RawBatch]:
    cells: list[str] = []
    packed: list[pa.Array] = []  # the batch's earlier cells
    places: list[int] = []
    separator, width = layout.separator, len(names)
    most_rows = -(-BATCH_CELLS // width)
    named = max(position for position, name in enumerate(names) if name.strip()) + 1
    # With no names, all rows need one width, or the first row would decide the columns.
    is_rigid = schema.header is False and not schema.columns
    line = layout.first + reader.line_num + 1
    batch_start = counted.row_start = counted.characters
    allowance = Allowance(path, path.stat().st_size, TEXT_CELLS)
    try:
        for row in reader:
            place, line = line, layout.first + reader.line_num + 1
            counted.row_start = counted.characters
            spans_lines = line > place + 1 and not schema.multiline_cells
            if spans_lines and swallows_rows(row, separator, named, layout.amounts):
                raise _stray_quote(path, place)
            # Empty rows are skipped, but a lone "" is how one column writes a missing value.
            if not (row and (row[0].strip() or "".join(row).strip() or width == len(row) == 1)):
                continue
            if len(row) != width:
                if is_rigid or len(row) < named or any(row[width:]):
                    raise InputError(
                        f"Line {place} of {path} has {len(row)} cells, but the header has {named}. "
                        "Mend or remove the line. A cell that holds the separator needs quotes."
                    )
                row = (row + [""] * width)[:width]
            cells += row
            places.append(place)
            if len(cells) >= _CELLS_TO_PACK:
                packed.append(from_texts(cells))
                cells.clear()
            if len(places) >= most_rows or counted.characters - batch_start > _BATCH_CHARACTERS:
                if path.suffix.lower() == ".gz":
                    allowance.count_cells(len(places) * width)
                    allowance.count_text(counted.characters - batch_start, "unpack it")
                yield _batch([*packed, from_texts(cells)], width, places, positions)
                cells, packed, places, batch_start = [], [], [], counted.characters
    except csv.Error as error:
        raise _malformed(path, line, error) from None
    yield _batch([*packed, from_texts(cells)], width, places, positions)


def _malformed(path: Path, line: int, error: csv.Error) -> InputError:
    return InputError(
        f"The row that starts on line {line} of {path} is not well-formed CSV ({error}). "
        "Look for a quote that is not closed."
    )


def _stray_quote(path: Path, line: int) -> InputError:
    return InputError(
        f"A quote on line {line} of {path} runs on into lines that look like other rows. Close it "
        "or, if the cell really spans lines, give --multiline-cells, or set multiline_cells = true "
        "in the schema."
    )


def _batch(cells: list[pa.Array], width: int, places: list[int], positions: Positions) -> RawBatch:
    texts, starts = pa.concat_arrays(cells), np.arange(len(places)) * width
    columns = {name: _column(texts.take(from_numpy(starts + at))) for name, at in positions.items()}
    return RawBatch(columns, np.array(places, dtype=np.int64))


def _column(texts: pa.Array) -> RawColumn:
    raw = RawColumn.of_arrow(texts)
    if not pc.any(pc.starts_with(raw.values, "'")).as_py():
        return raw
    return RawColumn.of_arrow(from_texts(list(map(unescaped, texts.to_pylist()))))
