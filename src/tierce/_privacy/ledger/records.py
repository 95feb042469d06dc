"""A ledger's records within one transaction, in SQL that SQLite and PostgreSQL read alike."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal

from tierce._privacy.accounting.costs import Cost, Measure, sequential
from tierce._privacy.ledger.totals import INTERVAL, Total
from tierce.errors import _StorageInputError

Neighbours = Literal["add-remove", "replace-one", "node"]  # a node comes with all its edges
Row = tuple[Any, ...]
Records = dict[str, list[Row]]  # by table

_MOST_VALUES = 500  # in one statement
_COST = "measure, amount, delta"
# Each table's columns, and the order of its rows.
_TABLES = {
    "accounts": (f"name, unit_column, neighbours, {_COST}", "name"),
    "links": ("name, account, unit_column", "name"),
    "grants": (f'account, "user", {_COST}, request', "position"),
    "charges": (f'time, account, id, job, {_COST}, "user"', "position"),
}
_IN_ORDER = ("charges", "totals", "grants")
# Added in SQLite's format 6 and PostgreSQL's format 2. A whole account's total has no user.
CHECKPOINT_TABLES = ("checkpoints", "totals")
TOTALS_INDEX = 'CREATE INDEX totals_by_holder ON totals (account, "user", position)'


def layout(position: str) -> dict[str, str]:
    """Each table's columns, with its key first. `position` is the store's type for a row number."""
    cost = "measure TEXT NOT NULL, amount TEXT NOT NULL, delta TEXT NOT NULL"
    account = "account TEXT NOT NULL REFERENCES accounts"
    numbered = f"position {position} PRIMARY KEY, {account}"
    return {
        "origin": "id TEXT PRIMARY KEY",
        "accounts": f"name TEXT PRIMARY KEY, unit_column TEXT, neighbours TEXT NOT NULL, {cost}",
        "links": f"name TEXT PRIMARY KEY, {account}, unit_column TEXT NOT NULL",
        "grants": f'{numbered}, "user" TEXT NOT NULL, {cost}, request TEXT',
        "charges": f"""{numbered}, id TEXT NOT NULL, time TEXT NOT NULL, job TEXT NOT NULL,
            {cost}, "user" TEXT""",
        "checkpoints": "token TEXT PRIMARY KEY, charge BIGINT NOT NULL UNIQUE",
        "totals": f'{numbered}, "user" TEXT, {cost}, is_exact BOOLEAN NOT NULL',
    }


@dataclass(frozen=True)
class Terms:
    """What is fixed when an account is opened."""

    unit_column: str | None  # None: each row is a unit
    neighbours: Neighbours
    total_budget: Cost


@dataclass(frozen=True)
class Link:
    """A table that is charged to another's account, and its own name for their unit."""

    account: str
    unit_column: str


@dataclass(frozen=True)
class Charge:
    id: str
    time: str
    job: str
    cost: Cost
    user: str | None = None


class Transaction:
    def __init__(self, cursor: Any, placeholder: str) -> None:
        self._cursor, self._placeholder = cursor, placeholder
        self.appended: Records = {}

    def run(self, sql: str, *values: object) -> list[Row]:
        self._cursor.execute(sql.replace("?", self._placeholder), values)
        return list(self._cursor.fetchall()) if self._cursor.description else []

    def rows(self, table: str, **equal: str | None) -> list[Row]:
        """A condition that is None is left out."""
        columns, order = _TABLES[table]
        return self._select(f"{columns} FROM {table}", equal, f"ORDER BY {order}")

    def records(self, id: str | None = None) -> Records:
        """Every row, except for charges that have another id than one that is given."""
        return {name: self.rows(name, id=id if name == "charges" else None) for name in _TABLES}

    def append(self, table: str, rows: Sequence[Row]) -> None:
        columns, _ = _TABLES[table]
        places = ", ".join(self._placeholder for _ in columns.split(","))
        self._insert(table, f"({columns}) VALUES ({places})", rows)
        if table == "charges" and self.count_past(self._last_checkpoint()[1]) >= INTERVAL:
            self.checkpoint()
        self.appended.setdefault(table, []).extend(rows)

    def append_charge(self, name: str, cost: Cost, id: str, job: str, user: str | None) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.append("charges", [(now, name, id, job, *stored(cost), user)])

    def origin(self) -> str:
        """A random name that a ledger shares with its copies, and with no other."""
        return str(self.run("SELECT id FROM origin")[0][0])

    def accounts(self, only: str | None = None) -> dict[str, Terms]:
        rows = self.rows("accounts", name=only)
        return {name: Terms(unit, kind, _cost(*total)) for name, unit, kind, *total in rows}

    def terms(self, name: str) -> Terms | None:
        return self.accounts(name).get(name)

    def link(self, name: str) -> Link | None:
        return next((Link(*row[1:]) for row in self.rows("links", name=name)), None)

    def tables(self) -> dict[str, str]:
        """Each one's account."""
        own = {name: name for name in self.accounts()}
        return own | {name: account for name, account, _ in self.rows("links")}

    def quotas(self, name: str, only: str | None = None) -> dict[str, Cost]:
        rows = self.rows("grants", account=name, user=only)
        return {user: _cost(*quota) for _, user, *quota, _ in rows}

    def charges(self, name: str, id: str | None = None, user: str | None = None) -> list[Charge]:
        return _charges(self.rows("charges", account=name, id=id, user=user))

    def charges_for(self, name: str, is_wanted: Callable[[str], bool]) -> list[Charge]:
        every = self._select("DISTINCT job FROM charges", {"account": name}, "")
        if not (jobs := [job for (job,) in every if is_wanted(job)]):
            return []
        columns, order = _TABLES["charges"]
        which = f"account = ? AND job IN ({', '.join('?' * len(jobs))}) ORDER BY {order}"
        return _charges(self.run(f"SELECT {columns} FROM charges WHERE {which}", name, *jobs))

    def steps(self, only: str | None = None) -> Counter[str]:
        """How many charges each id has."""
        return Counter(dict(self._select("id, count(*) FROM charges", {"id": only}, "GROUP BY 1")))

    def steps_past(self, position: int) -> Counter[str]:
        """The same, for each id that has a charge past this position."""
        if not position:
            return self.steps()
        ids = self.run("SELECT DISTINCT id FROM charges WHERE position > ?", position)
        return self.steps_of([id for (id,) in ids])

    def steps_of(self, ids: Sequence[str]) -> Counter[str]:
        if len(ids) > _MOST_VALUES:
            held = self.steps()
            return Counter({id: held[id] for id in ids})
        counts = f"SELECT id, count(*) FROM charges WHERE id IN ({', '.join('?' * len(ids))})"
        return Counter(dict(self.run(f"{counts} GROUP BY 1", *ids) if ids else []))

    def last_position(self, table: str = "charges") -> int:
        return int(self.run(f"SELECT coalesce(max(position), 0) FROM {table}")[0][0])

    def count_past(self, position: int, table: str = "charges") -> int:
        past = self._past(position, table)
        return int(self.run(f"SELECT count(*) FROM {table} WHERE {past}")[0][0])

    def last_charge(self) -> tuple[str, int] | None:
        """Its id, and how many charges have that id."""
        last = self.run("SELECT id FROM charges ORDER BY position DESC LIMIT 1")
        return next(((id, self.steps(id)[id]) for (id,) in last), None)

    def total(self, name: str, measure: Measure, user: str | None = None) -> Total:
        """What has been spent, from the last checkpoint and the few charges past it."""
        total = self._kept_total(name, measure, user)
        for _, _, cost in self._costs(name, user, past=self._last_checkpoint()[1]):
            total = total.plus(cost)
        return total

    def spent(self, name: str, measure: Measure, user: str | None = None) -> Cost:
        """Exactly. All charges are read only if the total has been rounded."""
        if (total := self.total(name, measure, user)).is_exact:
            return total.at_most
        return sequential(measure, (cost for _, _, cost in self._costs(name, user)))

    def costs_of(self, name: str, id: str, user: str | None, up_to: int) -> list[Cost]:
        """Those of one id's charges, up to a position."""
        whose = {"account": name, "id": id, "user": user}
        rows = self._select(f"position, {_COST} FROM charges", whose, "")
        return [_cost(*cost) for position, *cost in rows if position <= up_to]

    def checkpoint(self) -> str:
        """Gives the token of a checkpoint that covers every charge there is."""
        (token, covered), last = self._last_checkpoint(), self.last_position()
        if covered >= last:
            return token
        totals: dict[tuple[str, str | None], Total] = {}
        for name, user, cost in self._costs(None, None, past=covered):
            for whose in {user, None}:
                before = totals.get((name, whose)) or self._kept_total(name, cost.measure, whose)
                totals[name, whose] = before.plus(cost)
        rows = [(*holder, *stored(x.at_most), x.is_exact) for holder, x in totals.items()]
        places = ", ".join([self._placeholder] * 6)
        self._insert("totals", f'(account, "user", {_COST}, is_exact) VALUES ({places})', rows)
        self.run("INSERT INTO checkpoints VALUES (?, ?)", token := secrets.token_hex(16), last)
        return token

    def has_checkpoint(self, token: str) -> bool:
        return bool(self.run("SELECT 1 FROM checkpoints WHERE token = ?", token))

    def _insert(self, table: str, values: str, rows: Sequence[Row]) -> None:
        """Where a later row counts for more than an earlier one, it must be numbered after it."""
        before = self.last_position(table) if table in _IN_ORDER else None
        if before is not None and table == "charges":
            before = max(before, self._last_checkpoint()[1])
        self._cursor.executemany(f"INSERT INTO {table} {values}", rows)
        if before is not None and self.count_past(before, table) != len(rows):
            raise _StorageInputError(
                f"The ledger's database numbers new {table} below old ones, so they could go "
                f"uncounted. Set the sequence of tierce_ledger.{table} past its highest position."
            )

    def _last_checkpoint(self) -> tuple[str, int]:
        last = self.run("SELECT token, charge FROM checkpoints ORDER BY charge DESC LIMIT 1")
        return (last[0][0], last[0][1]) if last else ("", 0)

    def _kept_total(self, name: str, measure: Measure, user: str | None) -> Total:
        whose = '"user" IS NULL' if user is None else '"user" = ?'
        kept = self.run(
            f"""SELECT {_COST}, is_exact FROM totals WHERE account = ? AND {whose}
            ORDER BY account DESC, "user" DESC, position DESC LIMIT 1""",
            *([name] if user is None else [name, user]),
        )
        totals = (Total(_cost(*cost), bool(is_exact)) for *cost, is_exact in kept)
        return next(totals, Total(sequential(measure, [])))

    def _costs(
        self, name: str | None, user: str | None, past: int = 0
    ) -> Iterator[tuple[str, str | None, Cost]]:
        """Each with its account and user. Equal charges come added up."""
        rows = self._select(
            f'account, "user", {_COST}, count(*) FROM charges',
            {"account": name, "user": user},
            f"AND {self._past(past)} GROUP BY 1, 2, 3, 4, 5",
        )
        for account, whose, measure, amount, delta, n in rows:
            yield account, whose, Cost(measure, n * Fraction(amount), n * Fraction(delta))

    @staticmethod
    def _past(position: int, table: str = "charges") -> str:
        # Given both ends, PostgreSQL uses the index even before it has statistics.
        return f"position > {position:d} AND position <= (SELECT max(position) FROM {table})"

    def _select(self, what: str, equal: dict[str, str | None], ending: str) -> list[Row]:
        given = {column: value for column, value in equal.items() if value is not None}
        where = " AND ".join(f'"{column}" = ?' for column in given) or "TRUE"
        return self.run(f"SELECT {what} WHERE {where} {ending}", *given.values())


def stored(cost: Cost) -> tuple[str, str, str]:
    return cost.measure, str(cost.amount), str(cost.delta)


def _charges(rows: list[Row]) -> list[Charge]:
    return [Charge(id, time, job, _cost(*cost), who) for time, _, id, job, *cost, who in rows]


@lru_cache(1024)  # most charges repeat a few amounts
def _cost(measure: Any, amount: str, delta: str) -> Cost:
    return Cost(measure, Fraction(amount), Fraction(delta))
