"""How many rows share each value of a column, counted by any backend."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tierce._arrays import Mask, from_numpy, from_texts, to_mask, to_numpy
from tierce._backends.duck.session import connection
from tierce._io.intake.spool import Spool
from tierce._relations.dialects.base import listed, quoted

Run = Callable[[str], list[tuple[Any, ...]]]  # gives the rows of a SELECT

# What people write in place of an id that they do not have.
WORDS_FOR_NOBODY = frozenset(
    ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "nil", "none", "?", ".", "-", "--")
) | {
    *("unknown", "unk", "missing", "blank", "refused", "withheld", "redacted", "anonymous", "anon"),
    *("guest", "tbd", "pending", "other", "undefined", "unassigned", "not known", "not given"),
    *("not available", "not applicable", "not provided", "not recorded", "(blank)", "(null)"),
}
NUMBERS_FOR_NOBODY = frozenset(
    {"-1", "000-00-0000", "999-99-9999", "00000000-0000-0000-0000-000000000000"}
    | {"0" * digits for digits in range(1, 13)}
    | {sign + "9" * digits for sign in ("", "-") for digits in range(1, 13)} - {"9"}
)
PLACEHOLDERS = WORDS_FOR_NOBODY | NUMBERS_FOR_NOBODY
_MEMORY = "400MB"  # past this, groups go to disk


@dataclass(frozen=True)
class Repeats:
    sizes: Counter[int]  # for each number of rows, how many values have so many
    examples: dict[int, str]  # one of those values
    placeholders: Counter[str]  # the rows of each that repeats; these are not in `sizes`
    has_one: bool  # whether 1 is a value, so that 0 may be the first of a numbering

    @classmethod
    def of(cls, run: Run, source: str, text: str) -> "Repeats":
        """`source` goes after FROM, and `text` is the column's SQL. A null is no value."""
        known = listed(map(quoted, sorted(PLACEHOLDERS)))
        found = run(
            f"""SELECT n, CASE WHEN v = '1' OR n > 1 AND lower(v) IN ({known}) THEN lower(v) END,
                count(*), min(v)
            FROM (SELECT {text} AS v, count(*) AS n FROM {source} GROUP BY 1) AS counted
            WHERE v IS NOT NULL GROUP BY 1, 2"""
        )
        sizes, examples, placeholders = Counter[int](), {}, Counter[str]()
        for size, special, values, example in found:
            if special in PLACEHOLDERS:
                placeholders[special] += size * values
            else:
                sizes[size] += values
                examples[size] = example
        return cls(sizes, examples, placeholders, any(row[1] == "1" for row in found))

    @classmethod
    def none(cls, rows: int) -> "Repeats":
        return cls(Counter({1: rows}), {}, Counter(), has_one=False)

    def with_counts(self, values: pa.Array, rows: NDArray[np.intp]) -> "Repeats":
        """With further values, which have so many rows each. It keeps no examples of them."""
        lowered, known = pc.utf8_lower(values), from_texts(["1", *PLACEHOLDERS]).cast(values.type)
        special = np.flatnonzero(to_mask(pc.is_in(lowered, value_set=known)))
        texts = lowered.take(from_numpy(special)).to_pylist()
        placeholders, has_one = self.placeholders.copy(), self.has_one or "1" in texts
        sizes = Counter(dict(zip(*(each.tolist() for each in np.unique_counts(rows)), strict=True)))
        for text, size in zip(texts, rows[special].tolist(), strict=True):
            if size > 1 and text in PLACEHOLDERS:
                placeholders[text] += size
                sizes[size] -= 1
        return Repeats(self.sizes + sizes, self.examples, placeholders, has_one)

    @property
    def most(self) -> int:
        return max(self.sizes, default=0)

    @property
    def rows(self) -> int:
        return sum(size * values for size, values in self.sizes.items())


class Rising:
    """Whether a column's texts rise, as whole numbers do. Then none repeats, with no counting."""

    def __init__(self) -> None:
        self.holds, self._last = True, list[pa.Array]()

    def add(self, texts: pa.Array) -> None:
        if self.holds and len(texts):
            both = pa.concat_arrays([*self._last, texts])
            growth = np.diff(to_numpy(pc.binary_length(both)))
            rises = (growth > 0) | ((growth == 0) & to_mask(pc.less(both[:-1], both[1:])))
            self.holds, self._last = not both.null_count and bool(rises.all()), [texts[-1:]]


def are_placeholders(texts: pa.Array) -> Mask:
    known = from_texts(list(PLACEHOLDERS)).cast(texts.type)
    return to_mask(pc.is_in(pc.utf8_lower(texts), value_set=known))


@contextmanager
def as_table(spool: Spool) -> Iterator[Run]:
    """In the SELECTs that it runs, the rows are named `spooled`."""
    rows = spool.rows()
    with connection() as database:
        found = database.read_parquet(rows) if isinstance(rows, str) else database.from_arrow(rows)
        database.execute(f"SET memory_limit = '{_MEMORY}'")
        found.create_view("spooled")
        yield lambda select: database.sql(select).fetchall()
