"""The schema, and reading it from TOML."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

from pydantic import Field, StrictBool, StrictInt, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from tierce._files import StrPath, read_text
from tierce._schema.columns import Category, Column, Facts
from tierce.errors import InputError

MAX_COLUMNS = 1000
_MAX_BYTES = 32 << 20
_TYPES = "category, integer, number, boolean, date or datetime"

SchemaSource = StrPath | Mapping[str, Any]


class Unit(Facts):
    column: str
    max_rows: Annotated[StrictInt, Field(ge=1, le=1_000_000)] | None = None


class Schema(Facts):
    format: Literal[1] = 1
    reviewed: StrictBool = True
    missing: list[str] = Field(default=[])
    unit: Unit | None = None
    rules: list[str] = Field(default=[], max_length=1000)
    date_order: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    multiline_cells: StrictBool = False
    columns: dict[str, Annotated[Column, Field(discriminator="type")]] = Field(
        min_length=1, max_length=MAX_COLUMNS
    )

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError('name a text encoding, such as "utf-8" or "cp1252"') from None
        return name

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        seen: dict[str, str] = {}
        for name in self.names_read:
            if not name.strip() or "\0" in name:
                raise ValueError(f"{name!r} cannot name a column")
            if (other := seen.get(fold(name))) is not None:
                raise ValueError(
                    f"{name!r} is the unit, which identifies people: take it out of [columns]"
                    if self.unit and fold(name) == fold(self.unit.column)
                    else f"the columns {other!r} and {name!r} differ only in case or spaces"
                )
            seen[fold(name)] = name
        for name, column in self.columns.items():
            if isinstance(column, Category) and (both := set(column.codes) & set(self.missing)):
                raise ValueError(
                    f"{min(both)!r} is both a value of {name} and a text in missing: keep one"
                )
        return self

    @property
    def names_read(self) -> list[str]:
        return [*self.columns, *([self.unit.column] if self.unit else [])]

    @property
    def rows_per_unit(self) -> int | None:
        return self.unit.max_rows if self.unit else 1

    def in_order(self, names: list[str]) -> "Schema":
        columns = {name: self.columns[name] for name in names if name in self.columns}
        return self.model_copy(update={"columns": columns})

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def fold(name: str) -> str:
    """Names match whatever their letter case, spacing and Unicode form."""
    return " ".join(normalize("NFKC", name).split()).casefold()


def load_schema(source: SchemaSource) -> Schema:
    """From a TOML file, or from a mapping of the same shape."""
    if isinstance(source, Mapping):
        where, facts = "The schema", dict(source)
    elif isinstance(source, str) or hasattr(source, "__fspath__"):
        where = f"The schema {source}"
        try:
            facts = tomllib.loads(read_text(Path(source), "schema", _MAX_BYTES))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{where} is not valid TOML: {error}.") from None
    else:
        raise InputError("Give the schema as the path of a TOML file, or as a dict.")
    try:
        schema = Schema.model_validate(facts)
    except ValidationError as error:
        problems = "".join(f"\n  {_explain(problem)}" for problem in error.errors()[:10])
        raise InputError(f"{where} needs mending:{problems}") from None
    if not schema.reviewed:
        raise InputError(
            f"{where} is a draft. Check that everything in it is public, then set reviewed = true."
        )
    return schema


def _explain(problem: ErrorDetails) -> str:
    place = list(problem["loc"])
    if place[:1] == ["columns"] and len(place) > 2:
        del place[2]  # pydantic's name for the branch of the union
    match problem["type"]:
        case "union_tag_invalid" | "union_tag_not_found":
            advice = f"type must be {_TYPES}"
        case "extra_forbidden":
            advice = "there is no such setting here; check its spelling and the column's type"
        case "model_attributes_type" if place[-1] in Schema.model_fields:
            advice = "this setting belongs above the [columns] line"
        case "model_attributes_type":
            advice = 'describe a column like { type = "integer", min = 0, max = 99 }'
        case "model_type" if place == ["unit"]:
            advice = 'describe it like { column = "person_id", max_rows = 10 }'
        case "literal_error" if place == ["format"]:
            advice = "this version of Tierce reads format 1; upgrade it"
        case "missing":
            advice = "this is required"
        case _:
            advice = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{'.'.join(map(str, place))}: {advice}" if place else advice
