"""An answer as a table to read: in a terminal, in a notebook, or as CSV."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from tierce._features.query.shown import Shown
from tierce._schema.formula_escape import escaped
from tierce._vault.lazy_lists import parts_of

_MOST_DECIMALS = 8


def as_text(shown: list[Shown], confidence: float, most: int) -> str:
    columns = text_columns(shown, confidence, most)
    lines = []
    for title, cells, is_number in columns:
        width = max(map(len, [title, *cells]))
        pad = str.rjust if is_number else str.ljust
        lines.append([pad(title, width), "-" * width, *(pad(cell, width) for cell in cells)])
    rows = ["  ".join(row).rstrip() for row in zip(*lines, strict=True)]
    return "\n".join([*rows, *_rest(shown, most)])


def as_html(shown: list[Shown], confidence: float, most: int, summary: str) -> str:
    columns = []
    for title, cells, is_number in text_columns(shown, confidence, most):
        style = (
            f'style="text-align:{"right" if is_number else "left"};padding:2px 8px;white-space:pre"'
        )
        columns.append(
            [f"<th {style}>{escape(title)}</th>", *(f"<td {style}>{escape(c)}</td>" for c in cells)]
        )
    head, *body = (f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
    notes = "<br>".join(map(escape, [*_rest(shown, most), *summary.splitlines()]))
    return f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table><p>{notes}</p>"


def cost_text(label: Any, is_stored: bool) -> str:
    cost = ", ".join(f"{name} {value:.6g}" for name, value in label["charged"].items())
    paid = "This is the stored answer, so nothing was charged" if is_stored else f"Cost: {cost}"
    return f"{paid}. Guarantee: {label['guarantee']}."


def as_csv(columns: Mapping[str, Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_without_formulas(list(columns)))
    for part in parts_of(max(map(len, columns.values()), default=0)):
        cells = (_without_formulas(values[part]) for values in columns.values())
        writer.writerows(zip(*cells, strict=True))
    return text.getvalue()


def _without_formulas(values: Sequence[Any]) -> list[Any]:
    """A researcher chooses an answer's names and texts, and others open it in a spreadsheet."""
    return [escaped(value) if isinstance(value, str) else value for value in values]


def key_texts(column: Shown, most: int) -> list[str]:
    margins = set(column.margins)
    return [
        "(all)" if at in margins else printable(_text(value, column.labels))
        for at, value in enumerate(column.values[:most])
    ]


def text_columns(
    shown: list[Shown], confidence: float, most: int
) -> list[tuple[str, list[str], bool]]:
    columns = []
    for column in shown:
        name, is_number = printable(column.name), column.kind in ("integer", "number")
        if column.low is None or column.high is None:
            columns.append((name, key_texts(column, most), is_number))
            continue
        rows = list(zip(column.values[:most], column.low, column.high, strict=False))
        decimals, noisy = _decimals(rows), set(column.mostly_noise[:most])
        marks = ["*" if at in noisy else " " * bool(noisy) for at in range(len(rows))]
        values = [_figure(row[0], decimals) for row in rows]
        intervals = _intervals(values, column.low, column.high, decimals)
        cells = [(value or "NULL") + mark for value, mark in zip(values, marks, strict=True)]
        columns += [(name, cells, True), (f"{100 * confidence:g}% interval", intervals, True)]
        if found := column.population:
            places = decimals + 1 if column.kind != "integer" else 0
            errors = [_figure(error, places) for error in found["se"][:most]]
            intervals = _intervals(values, found["low"], found["high"], decimals)
            columns += [("std error", errors, True), ("for the population", intervals, True)]
    return columns


def _intervals(
    values: list[str], low: Sequence[Any], high: Sequence[Any], decimals: int
) -> list[str]:
    lows, highs = ([_figure(end, decimals) for end in ends[: len(values)]] for ends in (low, high))
    width = max(map(len, highs), default=0)
    return [
        f"{low or '-inf'} to {high or 'inf':>{width}}" if value else ""
        for value, low, high in zip(values, lows, highs, strict=True)
    ]


def _decimals(rows: list[tuple[Any, Any, Any]]) -> int:
    """Enough for two digits of the narrowest interval."""
    widths = [
        high - low for _, low, high in rows if type(low) is type(high) is float and high > low
    ]
    return min(max(1 - math.floor(math.log10(min(widths, default=0.1))), 0), _MOST_DECIMALS)


def _figure(value: Any, decimals: int) -> str:
    if isinstance(value, float):
        return f"{value:z,.{decimals}f}" if abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _text(value: Any, labels: dict[str, str]) -> str:
    if value in labels:
        return f"{value} ({labels[value]})"
    if isinstance(value, bool):
        return str(value).lower()
    return "NULL" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def printable(text: str) -> str:
    """A key must not be able to send commands to a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _rest(shown: list[Shown], most: int) -> list[str]:
    count = len(shown[0].values)
    return (
        [f"... and {count - most:,} more rows"] if count > most else [] if count else ["(no rows)"]
    )
