"""A SELECT that is built up in layers, each of which names values of the one below."""

from collections.abc import Iterable

from tierce._relations.dialects.base import Dialect, Written, listed, name_of, written
from tierce._relations.scalar import UNIT, Constant, Scalar

# PostgreSQL plans each layer alone, so it knows of an order only if every layer asks for it.
IN_UNIT_ORDER = f" ORDER BY {name_of(UNIT)}"


def order_of(select: str) -> str:
    """What ends a SELECT from this one, if it is to keep the rows in their units' order."""
    return IN_UNIT_ORDER * select.endswith(IN_UNIT_ORDER)


class Layers:
    def __init__(self, dialect: Dialect, select: str) -> None:
        self.dialect, self.select = dialect, select

    @property
    def source(self) -> str:
        return self.dialect.rows(self.select)

    def named(self, values: Iterable[Scalar]) -> list[Written]:
        """Each is worked out once a row. A column or a constant needs no new name."""
        found, new = [], []
        for value in values:
            found.append(each := self.dialect.write(value))
            if not (isinstance(value, Constant) or each.sql.isidentifier()):
                found[-1] = written(self.dialect.new_name(), each.type, each.size)
                new.append(f"{each.sql} AS {found[-1].sql}")
        if new:
            self.select = f"SELECT *, {listed(new)} FROM {self.source}{order_of(self.select)}"
        return found

    def only(self, values: Iterable[Scalar]) -> list[Written]:
        """As `named`, but all other columns are dropped: PostgreSQL selects at most 1,664."""
        own = list(map(self.dialect.write, values))
        found = [written(self.dialect.new_name(), each.type, each.size) for each in own]
        outputs = (f"{each.sql} AS {name.sql}" for each, name in zip(own, found, strict=True))
        if own:
            self.select = f"SELECT {listed(outputs)} FROM {self.source}"
        return found

    def one(self, value: Scalar) -> Written:
        return self.named([value])[0]

    def keep(self, condition: Scalar) -> None:
        test = self.dialect.sql(condition)
        self.select = f"SELECT * FROM {self.source} WHERE {test}{order_of(self.select)}"

    def grouped(self, keys: Iterable[str], aggregates: Iterable[str]) -> str:
        """A SELECT of the keys and then the aggregates. With no key, it has one row."""
        outputs = [f"{key} AS k{at}" for at, key in enumerate(keys)]
        by = listed(str(at + 1) for at in range(len(outputs)))
        return f"SELECT {listed(outputs, aggregates)} FROM {self.source}{by and ' GROUP BY ' + by}"
