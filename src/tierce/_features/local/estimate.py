"""Collecting local reports, and what is estimated from them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tierce._io.destinations import Output
from tierce._jobs.origin import from_files
from tierce._jobs.results import AsFrame, AsJson, checked_confidence
from tierce._local import files
from tierce._local.decode import estimated_rows
from tierce._local.label import label_of
from tierce._local.protocol import Protocol
from tierce._local.tally import Tally
from tierce._local.values import Candidates, checked_candidates
from tierce._privacy.accounting.budget import exact
from tierce._privacy.label import Label
from tierce._storage.files import StrPath
from tierce.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_BYTES = 1 << 20
_FIELDS = ("value", "count", "count_low", "count_high", "std_error")


@dataclass(frozen=True, repr=False)
class Estimate(AsFrame, AsJson):
    """Each row has a `value`, `count`, `count_low`, `count_high` and `std_error`. A mean is one
    row, with `mean`, `mean_low`, `mean_high` and `std_error`."""

    rows: list[dict[str, Any]]
    reports: int
    malformed: int
    confidence: float
    label: Label = field(compare=False)

    def to_arrow(self) -> "pa.Table":
        import pyarrow as pa

        names = self.rows[0] if self.rows else _FIELDS
        kinds = {name: pa.string() if name == "value" else pa.float64() for name in names}
        return pa.Table.from_pylist(self.rows, pa.schema(kinds))

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write JSON or, with PATH.label.json beside it, CSV, TSV, Parquet or Excel."""
        from tierce._features.query.answer import rows_output, write_rows

        output = rows_output("local estimate", Path(path))
        write_rows(output, self, self.label, overwrite)

    def summary(self) -> str:
        """What was read and what it cost, in plain words."""
        return f"{taken(self.reports, self.malformed)} Guarantee: {self.label.guarantee}."

    def _content(self) -> dict[str, Any]:
        return self._fields

    def __str__(self) -> str:
        return self._text(len(self.rows))

    def __repr__(self) -> str:
        return f"{self._text(40)}\n{self.summary()}"

    def _text(self, most: int) -> str:
        from tierce._features.query.answer_text import as_text
        from tierce._features.query.shown import Shown

        name = "mean" if self.rows and "mean" in self.rows[0] else "count"
        figures = [[row[name + end] for row in self.rows] for end in ("", "_low", "_high")]
        shown = [Shown(name, "number", figures[0], figures[1], figures[2], [], [], {})]
        if name == "count":
            values = [row["value"] for row in self.rows]
            shown.insert(0, Shown("value", "text", values, None, None, [], [], {}))
        return as_text(shown, self.confidence, most)


class Aggregator:
    """Sums of reports. Its size follows from the protocol, and not from their number.

    >>> protocol = tierce.local.Protocol(epsilon=2, candidates=["cat", "dog"])
    >>> tierce.local.Aggregator(protocol).add(protocol.randomize(["cat"] * 100)).estimate().reports
    100
    """

    def __init__(self, protocol: Protocol) -> None:
        if not isinstance(protocol, Protocol):
            raise InputError("Give a Protocol. To start from files, use Aggregator.read.")
        self._protocol, self._tally = protocol, Tally(protocol._randomiser.layout)

    @classmethod
    def read(cls, path: StrPath, *more: StrPath) -> "Aggregator":
        """From files of reports, and files that `write` made. All must have the same terms."""
        paths = [Path(each) for each in (path, *more)]
        if len({each.resolve() for each in paths}) < len(paths):
            raise InputError("A file is named twice, and its reports would count twice.")
        with files.opened(paths[0]) as file:
            whole = cls(file.protocol)
            whole._tally = file.tally()
        for each in paths[1:]:
            with files.opened(each) as file:
                whole._require_same(file.protocol, str(each))
                tally = file.tally()
                whole._tally.merge(*tally.stores(), tally.malformed)
        return whole

    @property
    def protocol(self) -> Protocol:
        return self._protocol

    @property
    def reports(self) -> int:
        return self._tally.reports

    @property
    def malformed(self) -> int:
        return self._tally.malformed

    def add(self, reports: str | bytes | Iterable[str | bytes]) -> "Aggregator":
        """A text with a report on each line, or any number of such texts."""
        if isinstance(reports, str | bytes):
            self._tally.add(_bytes(reports))
            return self
        if not isinstance(reports, Iterable):
            raise InputError("Give a report, or a list of them. For a file, use Aggregator.read.")
        stream, step = iter(reports), _BATCH_BYTES // (self.protocol._randomiser.layout.length + 64)
        while batch := list(islice(stream, step)):
            try:
                self._tally.add(_bytes("\n".join(batch)))  # type: ignore[arg-type]
            except TypeError:  # not all of them are text
                self._tally.add(b"\n".join(map(_bytes, batch)))
        return self

    def merge(self, other: "Aggregator") -> "Aggregator":
        """Add another's sums to this one's."""
        if not isinstance(other, Aggregator) or other is self:
            raise InputError("Give another Aggregator to merge.")
        self._require_same(other.protocol, "The other aggregator")
        self._tally.merge(*other._tally.stores(), other.malformed)
        return self

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """The sums alone, for `read` on another machine."""

        def fill(draft: Path) -> None:
            with draft.open("wb") as file:
                file.writelines(files.tally_bytes(self.protocol, self._tally))

        sums_output(Path(path)).write(fill, overwrite=overwrite)

    def estimate(
        self,
        candidates: Candidates | None = None,
        *,
        confidence: float = 0.95,
        false_discovery: float | None = None,
    ) -> Estimate:
        """`candidates` is a list or a file. With `false_discovery`, only values that stand out from
        the noise are kept, and about that share of them at most are held by nobody."""
        level, rate = checked_confidence(confidence), _checked_rate(false_discovery)
        if not self.reports:
            skipped = f" {self.malformed:,} were malformed or on other terms." * bool(
                self.malformed
            )
            raise InputError(f"There are no reports to estimate from.{skipped}")
        asked = None if candidates is None else checked_candidates(candidates)
        rows = estimated_rows(self.protocol._randomiser, self._tally, asked, level, rate)
        return Estimate(rows, self.reports, self.malformed, level, label_of(self.protocol))

    def __repr__(self) -> str:
        return f"<Aggregator of {self.reports:,} {self.protocol.name} reports>"

    def _require_same(self, protocol: Protocol, name: str) -> None:
        own, other = self.protocol.to_dict(), protocol.to_dict()
        if differing := [key for key in own | other if own.get(key) != other.get(key)]:
            raise InputError(
                f"{name} differs in its {differing[0]}. Only reports on the same terms add up."
            )


def sums_output(path: Path) -> Output:
    return Output("local merge", path)


@from_files
def estimate(
    reports: StrPath | Iterable[StrPath],
    candidates: Candidates | None = None,
    *,
    confidence: float = 0.95,
    false_discovery: float | None = None,
) -> Estimate:
    """`Aggregator.read` on one file or several, and then its `estimate`.

    >>> protocol = tierce.local.Protocol(epsilon=2, candidates=["F", "M"])
    >>> label = tierce.local.report("people.csv", "sex", protocol, "reports.txt")
    >>> [row["value"] for row in tierce.local.estimate("reports.txt").rows]
    ['F', 'M']
    """
    if not (paths := [reports] if isinstance(reports, str | os.PathLike) else list(reports)):
        raise InputError("Give at least one file of reports.")
    whole = Aggregator.read(*paths)
    return whole.estimate(candidates, confidence=confidence, false_discovery=false_discovery)


def taken(reports: int, malformed: int) -> str:
    skipped = f", and skipped {malformed:,} malformed" * bool(malformed)
    return f"Read {reports:,} reports{skipped}."


def _bytes(report: object) -> bytes:
    if isinstance(report, str):
        return report.encode(errors="replace")
    return report if isinstance(report, bytes) else b"?"


def _checked_rate(rate: object) -> float | None:
    if rate is None:
        return None
    if not 1e-9 <= (number := float(exact(rate) or 0)) <= 0.5:
        raise InputError(f"false_discovery must be from 1e-09 to 0.5, not {rate!r}.")
    return number
