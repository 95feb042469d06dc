"""JSON in pieces, so that a large answer's text is never in memory whole."""

import json
import secrets
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tierce._vault.lazy_lists import LazyList, LazyTable, parts_of

Long = LazyList | LazyTable | np.ndarray[Any, Any]
Spell = Callable[[list[Any]], list[str]]


def json_pieces(content: Any, indent: int | None = None, **options: Any) -> Iterator[str]:
    """They join to what `json.dumps` would give, were each `Long` a list.

    An array of several dimensions is not indented within.
    """
    mark, default = secrets.token_hex(16), options.pop("default", json.JSONEncoder().default)
    long: list[Long] = []

    def marked(value: Any) -> Any:
        if not isinstance(value, LazyList | LazyTable | np.ndarray):
            return default(value)
        long.append(value)
        return mark

    def spell(items: list[Any]) -> list[str]:
        text = json.dumps(items, separators=("\n", ""), default=default, **options)
        return text[1:-1].split("\n")  # JSON has no line break within a value

    *befores, last = json.dumps(content, indent=indent, default=marked, **options).split(
        f'"{mark}"'
    )
    for before, each in zip(befores, long, strict=True):
        yield before
        breaks = ["", "", ""]  # before the closing bracket, an item, and a row's field
        if indent:
            line = before.rpartition("\n")[2]
            depth = len(line) - len(line.lstrip())
            breaks = ["\n" + " " * (depth + level * indent) for level in range(3)]
        yield from _listed(each, spell, breaks)
    yield last


def _listed(items: Long, spell: Spell, breaks: list[str]) -> Iterator[str]:
    comma = "," + (breaks[1] or " ")
    for part in parts_of(len(items)):
        yield comma if part.start else "[" + breaks[1]
        if isinstance(items, LazyList):
            yield comma.join(items.mapped(part, spell))
        elif isinstance(items, LazyTable):
            names = (name.replace("%", "%%") for name in spell(list(items.columns)))
            fields = ("," + (breaks[2] or " ")).join(f"{name}: %s" for name in names)
            cells = (each.mapped(part, spell) for each in items.columns.values())
            row = f"{{{breaks[2]}{fields}{breaks[1]}}}"
            yield comma.join(map(row.__mod__, zip(*cells, strict=True)))
        else:
            yield json.dumps(items[part].tolist())[1:-1]
    yield breaks[0] + "]" if len(items) else "[]"
