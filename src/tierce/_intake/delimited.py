"""CSV and its kin. The header row and the separator are found from the schema's names alone."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from tierce._intake.raw import BATCH_CELLS, RawBatch, RawColumn, match_header
from tierce._schema.schema import Schema, fold
from tierce.errors import InputError

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_LINE_LENGTH = 1 << 22


def read_delimited(path: Path, schema: Schema) -> Iterator[RawBatch]:
    encoding = "utf-8-sig" if fold(schema.encoding) in ("utf-8", "utf8") else schema.encoding
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield from _batches(_lines(file, path), schema, path)
    except UnicodeError:
        raise InputError(
            f"{path} is not {schema.encoding} text. Save it as CSV in UTF-8, or name its encoding "
            'at the top of the schema, such as encoding = "cp1252" or "utf-16".'
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is not a whole gzip file. Compress or copy it again.") from None


def _lines(file: io.TextIOWrapper, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{path} has a line past the limit of {MAX_LINE_LENGTH:,} characters.")
        yield line


def _batches(lines: Iterator[str], schema: Schema, path: Path) -> Iterator[RawBatch]:
    top = list(islice(lines, MAX_TITLE_LINES + 1))
    skipped, separator = _find_header(top, schema, path)
    reader = csv.reader(
        chain(top[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows: list[list[str]] = []
    places: list[int] = []
    line = skipped + 1
    try:
        header = next(reader)
        positions = match_header(header, schema, str(path))
        width = len(header)
        named = max(position for position, name in enumerate(header) if name.strip()) + 1
        batch_rows = max(BATCH_CELLS // width, 1)
        line = skipped + reader.line_num + 1
        for row in reader:
            place, line = line, skipped + reader.line_num + 1
            if line > place + 1 and not schema.multiline_cells:
                _refuse_swallowed_rows(separator.join(row), separator, named, place, path)
            # Empty rows are skipped, but a lone "" is how one column writes a missing value.
            if not (row and (row[0].strip() or "".join(row).strip() or width == len(row) == 1)):
                continue
            if len(row) != width and (len(row) < named or any(row[width:])):
                raise InputError(
                    f"Line {place} of {path} has {len(row)} cells, but the header has {named}. "
                    "Mend or remove the line. A cell that holds the separator needs quotes."
                )
            rows.append(row)
            places.append(place)
            if len(rows) == batch_rows:
                yield _batch(rows, places, positions)
                rows, places = [], []
    except csv.Error as error:
        raise InputError(
            f"The row that starts on line {line} of {path} is not well-formed CSV ({error}). "
            "Look for a quote that is not closed."
        ) from None
    yield _batch(rows, places, positions)


def _refuse_swallowed_rows(text: str, separator: str, cells: int, line: int, path: Path) -> None:
    """One stray quote could otherwise hide other people's rows inside a cell."""
    if any(later.count(separator) >= cells - 1 for later in re.split(r"\r\n?|\n", text)[1:]):
        raise InputError(
            f"A quote on line {line} of {path} runs on into lines that look like other rows. "
            "Close it or, if the cell really spans lines, set multiline_cells = true in the schema."
        )


def _find_header(top: list[str], schema: Schema, path: Path) -> tuple[int, str]:
    """The first line, and separator, that give the most of the schema's names."""
    if not "".join(top).strip():
        raise InputError(f"{path} is empty. It needs at least a header row.")
    wanted = set(map(fold, schema.names_read))
    best, found = (0, ","), 0
    for skipped in range(len(top)):
        for separator in SEPARATORS:
            try:
                cells = next(csv.reader(top[skipped:], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            if (matches := len(wanted.intersection(map(fold, cells)))) > found:
                best, found = (skipped, separator), matches
            if found == len(wanted):
                return best
    if not found:
        raise InputError(
            f"{path} has no header row that names the schema's columns, such as "
            f"{schema.names_read[0]}. It should be CSV text with the names in its first "
            f"{MAX_TITLE_LINES} lines, separated by commas, semicolons, tabs or bars."
        )
    return best


def _batch(rows: list[list[str]], places: list[int], positions: dict[str, int]) -> RawBatch:
    columns = {name: _column([row[at] for row in rows]) for name, at in positions.items()}
    return RawBatch(columns, np.array(places, dtype=np.int64))


def _column(cells: Sequence[str]) -> RawColumn:
    numbers = {text: number for number, text in enumerate(dict.fromkeys(cells))}
    index = np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))
    return RawColumn(list(numbers), index)
