"""Jobs' results. Each is stored once, under its hash, and so is each of its pieces."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from tierce._server.state.pieces import filled_in, outline_of

Reading = Callable[[], AbstractContextManager[sqlite3.Connection]]
_CHUNK = 1 << 18


class Encoded(NamedTuple):
    """It is made outside the transaction that stores it, since a large result takes seconds."""

    hash: str
    release: str | None  # the id on its label
    format: int
    kind: str
    size: int  # in bytes
    public: bytes  # an outline, as is the state
    state: bytes
    pieces: dict[str, bytes]

    @classmethod
    def of(cls, packed: dict[str, Any]) -> "Encoded":
        kind, pieces = packed["kind"], dict[str, bytes]()

        def outline(part: Any) -> str:
            if kind == "batch":
                return f"[{', '.join(outline_of(answer, pieces) for answer in part)}]"
            return outline_of(part, pieces)

        public, state = (outline(packed[part]).encode() for part in ("public", "state"))
        digest = hashlib.sha256(b"\n".join([kind.encode(), public, state])).hexdigest()
        first = packed["public"][0] if kind == "batch" else packed["public"]
        release = first.get("label", first).get("id")
        size = sum(map(len, filled_in(public + state, pieces.__getitem__)))
        return cls(digest, release, packed["format"], kind, size, public, state, pieces)


def store(database: sqlite3.Connection, result: Encoded) -> str:
    database.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)", result[:-1])
    database.executemany("INSERT OR IGNORE INTO pieces VALUES (?, ?)", result.pieces.items())
    return result.hash


def load(reading: Reading, hash: str) -> dict[str, Any]:
    with reading() as database:
        sql = "SELECT format, kind FROM results WHERE hash = ?"
        row = dict(database.execute(sql, (hash,)).fetchone())
    return row | {
        part: json.loads(b"".join(chunks(reading, hash, part))) for part in ("public", "state")
    }


def size_of(reading: Reading, hash: str) -> int:
    with reading() as database:
        sql = "SELECT size FROM results WHERE hash = ?"
        return int(database.execute(sql, (hash,)).fetchone()[0])


def as_json(reading: Reading, hash: str, job: str, is_whole: bool) -> Iterator[bytes]:
    """The public part, or the whole, with the job's id."""
    with reading() as database:
        sql = "SELECT format, kind FROM results WHERE hash = ?"
        format, kind = database.execute(sql, (hash,)).fetchone()
    yield f'{{"job": "{job}", '.encode()
    if is_whole:
        yield f'"format": {format}, "kind": "{kind}", "state": '.encode()
        yield from chunks(reading, hash, "state")
        yield b', "public": '
    elif kind == "batch":
        yield b'"answers": '
    else:
        yield from chunks(reading, hash, "public", start=1)  # its closing brace ends the whole
        return
    yield from chunks(reading, hash, "public")
    yield b"}"


def chunks(reading: Reading, hash: str, part: str, start: int = 0) -> Iterator[bytes]:
    """A part's JSON, which is never parsed or held whole. A slow reader holds no lock."""

    def read(sql: str, key: str) -> bytes:
        with reading() as database:
            return bytes(database.execute(sql, (key,)).fetchone()[0])

    outline, chunk = read(f"SELECT {part} FROM results WHERE hash = ?", hash), bytearray()
    for more in filled_in(outline[start:], partial(read, "SELECT text FROM pieces WHERE hash = ?")):
        chunk += more
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def move_out_of_jobs(database: sqlite3.Connection) -> None:
    """Format 1 kept a copy in each job's row. A job that was released at once was free."""
    sql = "SELECT id, released > created FROM jobs WHERE result IS NOT NULL ORDER BY created"
    for job, was_run in database.execute(sql).fetchall():
        (text,) = database.execute("SELECT result FROM jobs WHERE id = ?", (job,)).fetchone()
        result = Encoded.of(json.loads(text))
        database.execute("UPDATE jobs SET result = ? WHERE id = ?", (store(database, result), job))
        if was_run and result.release:
            database.execute("INSERT OR IGNORE INTO charged VALUES (?, ?)", (result.release, job))
