"""A vault's tables on disk: for each, a record of public facts and a typed copy of its rows."""

import json
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tierce._files import atomically, read_text, write_text
from tierce._schema.schema import Schema, load_schema
from tierce.errors import InputError

FORMAT = 1
_NAME = re.compile(r"[a-z_][a-z0-9_-]{0,62}", re.ASCII)
_MAX_RECORD_BYTES = 64 << 20


@dataclass(frozen=True)
class Entry:
    account: str  # in the ledger
    schema: Schema
    rows: Path


def checked_name(name: str) -> str:
    """In lower case: as in SQL, ACS and acs are one table, and so have one budget."""
    if not isinstance(name, str) or not _NAME.fullmatch(name.lower()):
        raise InputError(
            f"{name!r} cannot name a table. Use up to 63 letters, digits, _ and -, a letter first."
        )
    return name.lower()


class Catalogue:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted(record.stem for record in self._folder.glob("*.json"))

    def store(self, name: str, rows: pa.Table, schema: Schema) -> None:
        # The version is declared here at random: a hash of the rows would tell neighbours apart.
        version = secrets.token_hex(8)
        earlier = list(self._folder.glob(f"{name}.*.parquet"))
        with atomically(self._folder / f"{name}.{version}.parquet") as draft:
            draft.touch(mode=0o600)
            pq.write_table(rows, draft, write_page_checksum=True)
        record = {"format": FORMAT, "account": name, "version": version, "schema": schema.as_json()}
        write_text(self._folder / f"{name}.json", json.dumps(record, indent=2))
        for path in earlier:
            path.unlink(missing_ok=True)

    def entry(self, name: str) -> Entry:
        """Checks that the rows can be opened, so that a lost file is found before any charge."""
        path = self._folder / f"{name}.json"
        mend = "Add the table again: what was spent on it is kept."
        try:
            record = json.loads(read_text(path, "table record", _MAX_RECORD_BYTES))
            if record["format"] != FORMAT:
                raise InputError(f"{path} has format {record['format']}. Upgrade Tierce.")
            schema = load_schema(dict(record["schema"]))
            rows = self._folder / f"{name}.{record['version']}.parquet"
            entry = Entry(str(record["account"]), schema, rows)
        except (json.JSONDecodeError, KeyError, TypeError):
            raise InputError(f"The record {path} is damaged. {mend}") from None
        try:
            stored = pq.read_schema(rows).names
        except (OSError, pa.ArrowException):
            raise InputError(f"The rows of {name} are missing or damaged: {rows}. {mend}") from None
        if not set(schema.names_read) <= set(stored):
            raise InputError(f"The record {path} does not match its rows. {mend}")
        return entry
