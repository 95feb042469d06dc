"""Engines turn plans into exact, bounded, integer aggregates. They draw no noise."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tierce._plan.histogram import Histogram
from tierce._schema.schema import Schema


class Engine(Protocol):
    """One table. Making an engine reads no rows: the kernel charges before it asks for any."""

    @property
    def schema(self) -> Schema: ...

    def counts(self, plans: list[Histogram]) -> list[NDArray[np.int64]]:
        """Each plan's counts, flat and in row-major order.

        Every call counts the same rows: those with a unit and with a value in each column that
        is not nullable, and of those at most `schema.rows_per_unit` for a unit. Which of a unit's
        rows are kept depends on that unit's rows alone, and not on their order.
        """
        ...
