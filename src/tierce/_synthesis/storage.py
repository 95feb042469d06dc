"""The saved form of a model: one JSON document, checked in full when it is opened."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationError

from tierce._core.label import Label
from tierce._files import check_writable, read_text
from tierce._schema.columns import Facts, code_count
from tierce._schema.schema import load_schema
from tierce._synthesis.elimination import Graph
from tierce._synthesis.generate import network_of
from tierce._synthesis.model import MAX_MODEL_CELLS, ColumnModel, Factor, FittedModel
from tierce.errors import InputError

KIND = "tierce model"
FORMAT = 1
_MAX_BYTES = 256 << 20
_MAX_FACTORS = 40_000

Index = Annotated[int, Field(ge=0, lt=2**63)]


class _Column(Facts):
    starts: list[Index] = Field(min_length=1)
    weights: list[Annotated[float, Field(ge=1e-100, lt=1e100)]]
    bins: list[Index]


class _Factor(Facts):
    scope: list[Index] = Field(min_length=1)
    log_values: list[Annotated[float, Field(gt=-1e6, lt=1e6)] | None]  # None: forbidden


class _Step(Facts, extra="allow"):
    mechanism: str
    columns: list[str]


class _Label(Facts, extra="allow"):
    id: str
    guarantee: str
    steps: list[_Step]


class _Document(Facts):
    kind: str
    format: int
    label: _Label
    notes: list[str]
    facts: dict[str, Any] = Field(alias="schema")
    rows: Index
    columns: list[_Column]
    factors: list[_Factor] = Field(min_length=1, max_length=_MAX_FACTORS)


def check_destination(path: Path) -> None:
    """A model may replace only a model, so that a slip cannot wipe out a table or a ledger."""
    check_writable(path)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if KIND.encode() not in file.read(64):
                raise InputError(f"{path} exists and is not a model. Choose another name.")


def dumps(model: FittedModel, label: Label, notes: list[str]) -> str:
    columns = [
        {"starts": c.starts.tolist(), "weights": c.weights.tolist(), "bins": c.bins.tolist()}
        for c in model.columns
    ]
    factors = [
        {"scope": f.scope, "log_values": [x if x > -math.inf else None for x in f.log_values.flat]}
        for f in model.factors
    ]
    head = {"kind": KIND, "format": FORMAT, "label": label, "notes": notes}
    body = {"schema": model.schema.as_json(), "rows": model.rows, "columns": columns}
    return json.dumps({**head, **body, "factors": factors}, allow_nan=False) + "\n"


def load(path: Path) -> tuple[FittedModel, Label, list[str]]:
    text = read_text(path, "model", _MAX_BYTES)
    try:
        raw = json.loads(text)
        if raw["kind"] != KIND:
            raise KeyError(KIND)
        version = raw["format"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a model saved by Tierce, or is cut short.") from None
    if version != FORMAT:
        raise InputError(f"The model {path} has format {version}, not {FORMAT}. Upgrade Tierce.")
    try:
        document = _Document.model_validate(raw)
        return _checked(document), Label(raw["label"]), document.notes
    except (ValidationError, ValueError, IndexError):
        raise InputError(f"The model {path} is damaged. Copy it again from its source.") from None


def _checked(document: _Document) -> FittedModel:
    """The compiled loops trust their indexes, so nothing may be out of place."""
    schema = load_schema(document.facts)
    columns = []
    for (name, column), saved in zip(schema.columns.items(), document.columns, strict=True):
        starts, bins = np.array(saved.starts), np.array(saved.bins)
        _require(column.declared and len(starts) == len(bins) == len(saved.weights))
        _require(starts[0] == 0 and (np.diff(starts, append=code_count(column)) > 0).all())
        _require(len(np.unique(bins)) == bins.max() + 1)
        columns.append(ColumnModel(name, column, starts, np.array(saved.weights), bins))
    sizes, factors = [column.size for column in columns], []
    for factor in document.factors:
        _require(factor.scope == sorted(set(factor.scope)))
        values = np.array([-math.inf if x is None else x for x in factor.log_values])
        _require(np.isfinite(values).any())
        factors.append(
            Factor(tuple(factor.scope), values.reshape([sizes[v] for v in factor.scope]))
        )
    _require(Graph(sizes, [factor.scope for factor in factors]).cells() <= MAX_MODEL_CELLS)
    model = FittedModel(schema, document.rows, columns, factors)
    network_of(model)
    return model


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("The parts of the model do not agree.")
