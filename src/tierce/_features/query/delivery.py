"""What `tierce query` prints and writes."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tierce._jobs.delivery import Delivery, note, write
from tierce._jobs.options import Option
from tierce.errors import InputError

if TYPE_CHECKING:
    from tierce._features.query.answer import Answer
    from tierce._features.query.job import AskQuery
    from tierce._io.destinations import Output

_MARGINS = {"answer": "", "rows": " / (rows in the group)", "ranks": " rows of the right rank"}

_MOST_ECHOED = 10_000  # rows; of a longer answer that goes to a file, only the first are printed


@dataclass(frozen=True, kw_only=True)
class QueryDelivery(Delivery):
    out: Annotated[
        Path | None, Option("A .csv, .tsv, .json, .parquet or .xlsx file.", "FILE", flag="-o")
    ] = None
    as_csv: Annotated[bool, Option("Print CSV.", flag="--csv")] = False

    def outputs(self, job: "AskQuery") -> "list[Output]":
        from tierce._features.query.answer import rows_output

        if self.as_csv and self.as_json:
            raise InputError("Give --csv or --json.")
        return [rows_output(job.command, path) for path in self._paths(len(job.sql))]

    def deliver(self, results: "list[Answer]") -> None:
        if self.as_json:
            from tierce._vault.json_pieces import json_pieces

            contents = [answer._content() for answer in results]
            content = contents if len(results) > 1 else contents[0]
            sys.stdout.writelines(json_pieces(content, indent=2, default=str))
            print()
        elif self.as_csv:
            print("\n".join(answer.to_csv() for answer in results), end="")
        else:
            print("\n\n".join(map(self._table, results)))
        note(*(each for answer in results[:-1] for each in answer.notes), results[-1].summary())
        for answer, path in zip(results, self._paths(len(results)), strict=False):
            write(answer, path, self.overwrite)

    def forecast(self, dry_run: dict[str, Any]) -> list[str]:
        lines = super().forecast(dry_run)
        for number, query in enumerate(dry_run["queries"], 1):
            lines += [f"Query {number}:"] * (len(dry_run["queries"]) > 1)
            if query["threshold"] is None:
                lines.append(f"  Groups: {query['groups']:,}, all public.")
            else:
                lines.append(
                    f"  A key is shown if it passes a threshold of {query['threshold']:,.4g} units."
                )
            lines += [
                f"  Up to {share:.0%} is for the {name}." for name, share in query["shares"].items()
            ]
            for error in query["errors"]:
                margin = (
                    f"{error['margin']:,.0f}" if error["margin"] > 100 else f"{error['margin']:.3g}"
                )
                lines.append(f"  {error['aggregate']}: within {margin}{_MARGINS[error['per']]}")
            if query["errors"]:
                lines.append(f"  These margins hold {100 * dry_run['confidence']:g}% of the time.")
            if query["limits_unknown"]:
                lines.append(
                    "  They are for a cap or bound of 1, and grow with those that are found."
                )
            elif query["assumes_max_rows"] and query["errors"]:
                lines.append("  They grow if units may have more rows than max_rows.")
            lines += [f"  {note}" for note in query["notes"]]
        return lines

    def _table(self, answer: "Answer") -> str:
        return answer._preview() if self.out and len(answer) > _MOST_ECHOED else str(answer)

    def _paths(self, count: int) -> list[Path]:
        from tierce._io.table_files import numbered

        return numbered(self.out, count) if self.out else []
