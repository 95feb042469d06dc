"""Released tables as files, with the schema's labels wherever the format has room for them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from tierce._extras import optional
from tierce._schema.schema import Schema
from tierce.errors import InputError

Writer = Callable[[Path, pa.Table, Schema], None]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def writer_for(path: Path) -> Writer:
    """By the path's ending. Asked before a charge, so that a missing library costs nothing."""
    from tierce._io.writers.delimited import write_delimited
    from tierce._io.writers.excel import write_excel
    from tierce._io.writers.parquet import write_parquet
    from tierce._io.writers.stata import write_stata

    name, ending = path.name.lower(), path.suffix.lower()
    if ending == ".parquet":
        return write_parquet
    if ending == ".xlsx":
        optional("xlsxwriter", extra="formats")
        return write_excel
    if ending == ".dta":
        optional("pandas", extra="formats")
        return write_stata
    if separator := _SEPARATORS.get(Path(name.removesuffix(".gz")).suffix):
        return partial(write_delimited, separator=separator, zipped=ending == ".gz")
    raise InputError(
        f"Cannot tell the format of {path}. End it in .csv, .tsv, .parquet, .xlsx or .dta."
    )
