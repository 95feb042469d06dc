"""What the filter hands to a plan, and what a plan hands back. No job ever holds either."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tierce._privacy.neighbours import Protected
from tierce._privacy.noise.primitives import Integers
from tierce._privacy.noise.runs import FLAT, Prior, Runs
from tierce._relations.relation import Relation, Row, rows_per_unit
from tierce._schema.schema import Schema

Backend = TypeVar("Backend", covariant=True)
Exact = TypeVar("Exact")


class Known:
    """Exact results that later plans may ask for again, until the table is read another way."""

    def __init__(self) -> None:
        self.counts: dict[Any, Integers] = {}  # by a histogram's axes
        self.cells = 0  # in all those counts
        self.scores: dict[Any, int] = {}  # by candidate


class Dataset(Generic[Backend]):
    """The confidential rows behind their backend, with the public facts that a proof may use."""

    def __init__(
        self, backend: Backend, protects: Protected, is_pure: bool, prefix: str = ""
    ) -> None:
        """`prefix` goes before columns' names on the label, to tell linked tables apart."""
        self.backend, self.protects, self.is_pure, self.prefix = backend, protects, is_pure, prefix
        self.public_schema = self.schema
        self.known = Known()
        self._last_scan: tuple[object, str, Any] | None = None

    @property
    def schema(self) -> Schema:
        """Of the first table, with whatever the job has settled of its unknown domains."""
        backend: Any = self.backend
        tables = backend.schemas.values() if hasattr(backend, "schemas") else [backend.schema]
        return next(iter(tables))  # type: ignore[no-any-return]

    def scan(self, request: Any, read: Callable[[Any], Exact], of: str = "") -> Exact:
        """Plans in a row that are parts of the same request share one reading of the rows.
        `of` names what is read, where a request can be read for several things."""
        if not self._last_scan or self._last_scan[0] is not request or self._last_scan[1] != of:
            self._last_scan = None  # so that two readings are never in memory together
            self._last_scan = request, of, read(request)
        return self._last_scan[2]


@dataclass(frozen=True)
class Scores:
    """Exact scores for one choice, or runs of them for each of several choices."""

    values: Integers | Iterable[Runs]
    grid: int = 1  # the integer that stands for a score of 1
    options: Sequence[int] | Integers | None = None  # what the positions stand for
    is_monotone: bool = False  # adding a unit lowers no score
    prior: Prior = FLAT


class Partitions(NamedTuple):
    """The keys that passed a noisy threshold, and their noisy counts where there are any."""

    keys: list[Row]
    threshold: float
    counts: list[int] | None = None


def contribution_bound(source: Relation | Schema) -> int:
    """Adding a unit adds at most so many rows to the relation or table, and changes no other."""
    rows = source.rows_per_unit if isinstance(source, Schema) else rows_per_unit(source)
    if not rows:
        raise ValueError("Bound a unit's rows before counting them.")
    return rows


def require(condition: object, rule: str) -> None:
    if not condition:
        raise ValueError(rule)
