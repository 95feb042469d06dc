"""Writing a released table, with its label beside it."""

import json
from pathlib import Path

import pyarrow as pa

from tierce._core.accounting.budget import checked_count
from tierce._core.label import Label
from tierce._files import atomically, check_writable, write_text
from tierce._schema.schema import Schema
from tierce._writers import writer_for

MAX_COPIES = 100


def numbered(path: Path, copies: int | None) -> list[Path]:
    """A path for each copy: out.csv.gz gives out-1.csv.gz, and so on. One copy keeps the name."""
    if copies is None or checked_count("copies", copies, most=MAX_COPIES) == 1:
        return [path]
    ending = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    stem = path.name.removesuffix(ending)
    return [path.parent / f"{stem}-{number}{ending}" for number in range(1, copies + 1)]


def label_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.label.json")


def check_output(path: Path) -> None:
    check_writable(path)
    writer_for(path)
    check_writable(label_path(path))


def write_release(path: Path, table: pa.Table, schema: Schema, label: Label) -> None:
    check_output(path)
    with atomically(path) as draft:
        writer_for(path)(draft, table, schema)
        # In this order, no crash can leave a table without its label, or with another's.
        path.unlink(missing_ok=True)
        write_text(label_path(path), json.dumps(label, indent=2, ensure_ascii=False) + "\n")
