"""Opening a file by its ending, a folder of Parquet, or a frame."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from tierce._backends.remote.places import is_remote
from tierce._io.intake import statistical
from tierce._io.intake.delimited import open_delimited
from tierce._io.intake.edge_list import ENDS, open_edge_list
from tierce._io.intake.folder import open_folder
from tierce._io.intake.frames import open_frame
from tierce._io.intake.node_checks import NodeChecks
from tierce._io.intake.parquet import open_parquet
from tierce._io.intake.raw import Source, Use
from tierce._schema.schema import Schema
from tierce.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ADDRESS = re.compile(r"^[\w+:.-]{2,99}:/|\bpassword *=", re.IGNORECASE)
_OTHER_FORMATS = (".zip", ".json", ".rds", ".rdata", ".feather", ".pdf", ".docx", ".bz2", ".xz")


def open_source(source: Any, schema: Schema, use: Use = "release") -> Source:
    """A draft is reviewed before use, so it may guess at a sheet, or that there is no header."""
    if isinstance(source, Source):
        return source
    if not isinstance(source, str | os.PathLike):
        return open_frame(source, use)
    if is_remote(source) or _ADDRESS.search(str(source)):  # never quoted: it may hold a password
        raise InputError(
            "That is a URL, not a file. Put a table of PostgreSQL or Spark in a vault with "
            "`tierce add`, by a URL that starts with postgresql://, spark:// or sc://. Then name "
            "it with --vault."
        )
    path = Path(source)
    ending = path.suffix.lower()
    try:
        if os.fspath(source) and path.is_dir():
            return open_folder(path)
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if ending in _OTHER_FORMATS:
        raise InputError(
            f"Tierce does not read {ending} files. Save {path} as CSV, Parquet, Excel, Stata, "
            "SPSS or SAS."
        )
    if ending in (".parquet", ".pq"):
        return open_parquet(path)
    if ending in WORKBOOKS:
        from tierce._io.intake.workbook import open_workbook  # slow to load

        return open_workbook(path, schema, use)
    if ending in statistical.FORMATS:
        return statistical.open_statistical(path, schema, use)
    return open_edge_list(path, schema) if use == "edges" else open_delimited(path, schema, use)


def open_edges(source: Any, schema: Schema, ids: str | None, by_node: bool) -> Source:
    """The first two columns, under names of our own: theirs might be a first edge."""
    opened = open_source(source, schema, "edges")
    if len(opened.header) < len(ENDS):
        raise InputError(f"{opened.name} needs two columns, for the ends of each edge.")
    batches = NodeChecks(opened, schema, ids, by_node).batches
    return replace(opened, header=ENDS, batches=batches, settings={})
