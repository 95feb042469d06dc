"""What did not fit the schema, and what is done about it. All of it is confidential."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tierce._io.intake.cells import Fit
from tierce._schema.columns import Column, Ordered
from tierce.errors import InputError

MAX_PLACES = 1000
_MAX_EXAMPLES = 3
_MOST_UNREADABLE, _MOST_CLAMPED = 0.5, 0.1  # of a column's filled cells
_FEW, _MANY = 3, 10  # least cells that stop a job: in a tiny table, one is a large share
_OUTCOMES = {
    Fit.EMPTY: "They count as missing.",
    Fit.UNREADABLE: "They count as missing.",
    Fit.OUT_OF_BOUNDS: "They are moved to the nearest bound.",
    Fit.ROUNDED: "They are rounded.",
}


@dataclass
class Tally:
    count: int = 0
    places: list[int] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)

    def add(self, places: NDArray[np.int64], examples: Iterable[str] = ()) -> None:
        self.count += len(places)
        self.places += places[: MAX_PLACES - len(self.places)].tolist()
        unseen = (text for text in examples if text not in self.examples)
        while len(self.examples) < _MAX_EXAMPLES and (text := next(unseen, None)) is not None:
            self.examples.append(text)

    def add_where(self, mask: NDArray[np.bool_], places: NDArray[np.int64]) -> None:
        if len(self.places) < MAX_PLACES:
            self.add(places[mask])
        else:
            self.count += int(np.count_nonzero(mask))

    def listed(self, thing: str, place_word: str, shown: int = 5) -> str:
        plural = "s" * (self.count > 1)
        places = ", ".join(map(str, self.places[:shown])) + ", ..." * (self.count > shown)
        return f"{self.count:,} {thing}{plural}" + f" ({place_word}{plural} {places})" * bool(
            self.places
        )


@dataclass(frozen=True)
class Finding:
    column: str | None
    text: str  # quotes no cell
    tally: Tally = field(default_factory=Tally)
    stops: bool = False  # whether a release is refused until it is mended
    is_ambiguous: bool = False  # whether cells have two readings


def of_cells(
    name: str,
    column: Column,
    tallies: Mapping[Fit, Tally],
    rows: int,
    place_word: str,
    is_unit: bool,
) -> Iterator[Finding]:
    filled = rows - tallies[Fit.EMPTY].count
    for fit in (Fit.EMPTY, Fit.UNREADABLE, Fit.OUT_OF_BOUNDS, Fit.ROUNDED):
        if not (tally := tallies[fit]).count or (fit is Fit.EMPTY and column.nullable):
            continue
        cells, advice = _described(column, fit, tally, place_word), _advice(column, fit)
        share = tally.count / max(filled, 1)
        if is_unit:
            stop = f"{name}: {cells}. Every row must name its unit. Fill in or remove those rows."
        elif fit is Fit.UNREADABLE and share > _MOST_UNREADABLE and tally.count >= _FEW:
            stop = f"Most of the column {name} does not fit the schema: {cells}. {advice}"
        elif fit in (Fit.EMPTY, Fit.UNREADABLE) and not column.may_be_blank:
            stop = (
                f"{name}: {cells}, but the schema has nullable = false. Mend them or, to count "
                "them as missing, set nullable = true."
            )
        elif fit is Fit.OUT_OF_BOUNDS and _clamps_too_much(column, tally.count, share):
            stop = (
                f"{share:.0%} of the column {name} lies outside its bounds: {cells}. Results would "
                "be of the bounds, not of the values. Check the column's units, and widen or leave "
                "out min and max. To move the values to the bounds on purpose, set clamp = true."
            )
        else:
            yield Finding(name, f"{name}: {cells}. {_OUTCOMES[fit]} {advice}", tally)
            continue
        yield Finding(name, stop, tally, stops=True)


def _clamps_too_much(column: Column, cells: int, share: float) -> bool:
    is_many = cells >= _MANY or (cells >= _FEW and share > 0.5)
    return isinstance(column, Ordered) and not column.clamp and share > _MOST_CLAMPED and is_many


def refuse_stops(found: Iterable[Finding], hint: str = "") -> None:
    """`hint` says where to see the others, and has {} for their number."""
    if stops := [finding.text for finding in found if finding.stops]:
        raise InputError(stops[0] + hint.format(len(stops) - 1) * bool(stops[1:]))


def _described(column: Column, fit: Fit, tally: Tally, place_word: str) -> str:
    kind = column.type
    problem = {
        Fit.EMPTY: "no value",
        Fit.UNREADABLE: "an undeclared value" if kind == "category" else f"no readable {kind}",
        Fit.OUT_OF_BOUNDS: "a value past min or max",
        Fit.ROUNDED: "a fraction",
    }[fit]
    if fit is Fit.UNREADABLE and _takes_any_text(column):
        problem = "a spreadsheet's error value, or a date outside the years 1 to 9999,"
    return f"{problem} in {tally.listed('cell', place_word)}"


def _takes_any_text(column: Column) -> bool:
    return column.type in ("category", "unknown") and not column.declared


def _advice(column: Column, fit: Fit) -> str:
    if fit is Fit.UNREADABLE and _takes_any_text(column):
        return "Mend them, or list their text in missing."
    setting = "values" if column.type == "category" else "type"
    return {
        Fit.EMPTY: "Set nullable = true, or a release shows blanks only where they are many.",
        Fit.UNREADABLE: f"Check the column's {setting}, and the texts listed in missing.",
        Fit.OUT_OF_BOUNDS: "Widen the bounds only from public knowledge.",
        Fit.ROUNDED: 'To keep fractions, set type = "number".',
    }[fit]


def of_ambiguity(name: str, tally: Tally, place_word: str, problem: str) -> Finding:
    """Cells with two readings. `problem` finishes the sentence, and names what settles it."""
    text = f"The column {name}, {place_word} {tally.places[0]}, {problem}."
    return Finding(name, text, tally, stops=True, is_ambiguous=True)
