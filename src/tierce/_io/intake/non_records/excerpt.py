"""The few rows of a table that could be something other than records, picked in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tierce._arrays import Mask, from_numpy, from_texts, to_mask, to_numpy
from tierce._io.intake.header_evidence import Below, columns_of
from tierce._io.intake.raw import RawBatch, RawColumn, is_text, numbers_in, text_of
from tierce._schema.columns import Category
from tierce._schema.schema import Schema, fold
from tierce._schema.untyped import Form, form_of

Numbers = NDArray[np.float64]

SUM_WORDS = (
    "(?:sub|grand)?totals?|totale[ns]?|totaal|totalt|totaux|sums?|summa|suma|soma|somme|summen?"
    "|(?:zwischen|gesamt)summe|(?:ins)?gesamt|(?:gesamt)?ergebnis|overall|all|razem|итого|всего"
)
STATISTIC_WORDS = (
    "means?|averages?|avg|median|maximum|minimum|sd|std|stdev|mittelwert|durchschnitt|moyenne"
    "|promedio|gemiddelde"
)
LABEL = rf"(?:^|[\s(*-])({SUM_WORDS}|{STATISTIC_WORDS})(?:$|[\s:.,)*(-])"

_TOP_ROWS, _TOP_CELLS = 200, 10_000
_LAST_ROWS = 12
_ROWS_OF_A_KIND = 200
_LONGEST_TEXT = 200
_PLAIN_NUMBER = r"^-?\d{1,30}(\.\d*)?([eE][-+]?\d\d?)?$"
_USUAL_SHARE = 0.98


@dataclass(frozen=True)
class Sums:
    """For each column, over some rows: the sum of its numbers, the sum of their sizes, how many
    are not zero, and how many there are."""

    parts: Numbers

    @classmethod
    def of(cls, numbers: Numbers) -> "Sums":
        """Of one row, or of a matrix with a row for each column."""
        is_given = ~np.isnan(numbers := numbers.reshape(len(numbers), numbers[0].size))
        addends = np.where(is_given, numbers, 0)
        parts = (addends, np.abs(addends), addends != 0, is_given)
        return cls(np.stack([part.sum(axis=1) for part in parts]))

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.parts + other.parts)

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(self.parts - other.parts)

    @property
    def total(self) -> Numbers:
        return self.parts[0]  # type: ignore[no-any-return]

    @property
    def is_one_signed(self) -> Mask:
        """Whether a column's numbers are nearly all of one sign."""
        return self.parts[1] <= 2 * np.abs(self.total)  # type: ignore[no-any-return]

    @property
    def addends(self) -> Numbers:
        return self.parts[2]  # type: ignore[no-any-return]

    @property
    def count(self) -> Numbers:
        return self.parts[3]  # type: ignore[no-any-return]

    @property
    def mean(self) -> Numbers:
        return self.total / np.maximum(self.count, 1)


@dataclass(frozen=True)
class Suspect:
    index: int  # among the rows, from 0
    place: int
    texts: list[str]
    numbers: Numbers  # NaN for a cell that has none
    above: Sums

    @property
    def filled(self) -> list[int]:
        return [at for at, text in enumerate(self.texts) if text]


class Excerpt:
    """Holds the first row, the last few, and the first to be sparse, to have a label or the
    header's names, or to equal the sum of the rows above."""

    def __init__(self, first: RawBatch, names: Mapping[str, str], schema: Schema) -> None:
        self.names, self.count = list(names.values()), 0
        count = min(len(first.places), _TOP_ROWS, max(_TOP_CELLS // len(names), 10))
        self.top = _texts(first, np.arange(count))
        self.columns = columns_of(self.top[1:], len(names))
        self.usual_size = median_low([sum(map(bool, row)) for row in self.top] or [0])
        self._declared = [_declared(name, schema) for name in names]
        forms = [set(map(form_of, below.texts)) for below in self.columns]
        self.holds_numbers = [
            below.are_amounts and not seen.isdisjoint(range(Form.NUMBER, Form.DATE))
            for below, seen in zip(self.columns, forms, strict=True)
        ]
        has_commas = any(Form.BY_COMMA in seen for seen in forms)
        self._mark = schema.decimal_mark or ("," if has_commas else ".")
        self._lowered_names = from_texts([name.lower() for name in self.names if name])
        self.sums = Sums(np.zeros((4, len(names))))
        self._filled = np.zeros(len(names), np.int64)
        self._room = [_ROWS_OF_A_KIND] * 4
        self._picked: dict[int, Suspect] = {}
        self.last: list[Suspect] = []

    @property
    def suspects(self) -> list[Suspect]:
        rows = self._picked | {row.index: row for row in self.last}
        return [rows[index] for index in sorted(rows)]

    def is_declared(self, at: int, text: str) -> bool:
        """Whether the schema lists the text, as a value of the column or as missing."""
        return fold(text) in self._declared[at]

    def usually_filled(self, but_for: int) -> Mask:
        return self._filled >= _USUAL_SHARE * (self.count - but_for)

    def column_without(self, at: int, rows: list[Suspect]) -> Below:
        left_out = {row.index for row in rows}
        kept = [[row[at]] for index, row in enumerate(self.top) if index not in left_out]
        return columns_of(kept, 1)[0]

    def add(self, batch: RawBatch) -> None:
        if not (count := len(batch.places)):
            return
        columns = zip(batch.columns.values(), self.holds_numbers, strict=True)
        scanned = zip(*(self._scan(*column) for column in columns), strict=True)
        filled, labelled, named, numbers = map(np.stack, scanned)
        sizes, is_sum = filled.sum(axis=0), np.zeros(count, bool)
        for own, earlier in zip(numbers, self.sums.total, strict=True):
            if not (is_blank := np.isnan(own)).all():
                addends = np.where(is_blank, 0, own)
                is_sum |= equal(own, addends.cumsum() - addends + earlier)
        kinds = [
            labelled.any(axis=0),
            2 * named.sum(axis=0) > sizes,
            (sizes <= 2) & (filled & np.isnan(numbers)).any(axis=0),
            is_sum,
        ]
        picked = {0} if not self.count else set()
        for kind, mask in enumerate(kinds):
            rows = np.flatnonzero(mask)[: self._room[kind]].tolist()
            self._room[kind] -= len(rows)
            picked.update(rows)
        last = range(count)[-_LAST_ROWS:]
        rows, start, suspects = sorted({*picked, *last}), 0, {}
        for row, texts in zip(rows, _texts(batch, np.array(rows)), strict=True):
            self.sums += Sums.of(numbers[:, start:row])
            place, start = int(batch.places[row]), row
            suspects[row] = Suspect(
                self.count + row, place, texts, numbers[:, row].copy(), self.sums
            )
        self.sums += Sums.of(numbers[:, start])
        self._picked |= {self.count + row: suspects[row] for row in picked}
        self.last = [*self.last, *(suspects[row] for row in last)][-_LAST_ROWS:]
        self._filled += filled.sum(axis=1)
        self.count += count

    def _scan(self, raw: RawColumn, holds_numbers: bool) -> tuple[Mask, Mask, Mask, Numbers]:
        """For each cell: whether it is filled, has a label, or is a column's name; its number."""
        values = raw.values
        if not isinstance(values, pa.Array):
            values = from_texts(list(map(_text, values)))
        filled, numbers = ~to_mask(values.is_null(nan_is_null=True)), np.full(len(values), np.nan)
        labelled, named = np.zeros((2, len(values)), bool)
        if is_text(values.type):
            values = pc.utf8_trim_whitespace(values)
            filled &= to_numpy(pc.binary_length(values)) > 0
            numbers = _numbers(values, self._mark) if holds_numbers else numbers
            is_word = filled & np.isnan(numbers)
            words = pc.utf8_lower(values.filter(from_numpy(is_word))).cast(pa.large_string())
            labelled[is_word] = to_mask(pc.match_substring_regex(words, LABEL))
            named[is_word] = to_mask(pc.is_in(pc.utf8_ltrim(words, "\ufeff"), self._lowered_names))
        elif pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            numbers[filled] = to_numpy(values)[filled]
            numbers[np.abs(numbers) > 1e100] = np.nan
        index = slice(None) if raw.index is None else raw.index
        return filled[index], labelled[index], named[index], numbers[index]


def equal(numbers: Numbers, sums: Numbers) -> Mask:
    """Equal but for rounding. Zeros never match, since too many sums are zero by chance."""
    size = np.abs(numbers)
    return np.abs(numbers - sums) < np.clip(size / 1000, 0, 0.5 + size / 1e9)


def _numbers(texts: pa.Array, mark: str) -> Numbers:
    """A rough reading is enough, since these numbers only serve to find totals."""
    texts = pc.replace_substring_regex(texts, rf"[^\pL\d(\-+:/{mark}]", "")
    texts = pc.replace_substring(pc.replace_substring(texts, "(", "-"), mark, ".")
    return numbers_in(texts, _PLAIN_NUMBER)


def _texts(batch: RawBatch, rows: NDArray[np.intp]) -> list[list[str]]:
    columns = [map(_text, raw.in_rows(rows).cells()) for raw in batch.columns.values()]
    return list(map(list, zip(*columns, strict=True)))


def _text(cell: object) -> str:
    return text_of(cell)[:_LONGEST_TEXT]


def _declared(name: str, schema: Schema) -> set[str]:
    column = schema.columns.get(name)
    texts = schema.missing_in(column) if column else schema.missing
    if isinstance(column, Category):
        texts = [*texts, *column.codes, *column.labels.values()]
    return set(map(fold, texts))
