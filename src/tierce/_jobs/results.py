"""What results have in common."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tierce._extras import optional
from tierce._io.destinations import json_output, text_writer
from tierce._jobs.estimates import Estimate
from tierce._jobs.job import job_of_kind
from tierce._jobs.origin import HasOrigin
from tierce._jobs.wire import packed, unpacked
from tierce._privacy.accounting.budget import exact
from tierce._privacy.label import Label
from tierce._storage.files import StrPath
from tierce._vault.json_pieces import json_pieces
from tierce.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from tierce._vault.result_store import Arrays, Kept, Record, ResultStore

Files = dict[str, Callable[[Path], object]]  # each one's name, and what writes it


class AsJson(HasOrigin):
    def _content(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def to_json(self) -> str:
        """What `--json` prints."""
        return "".join(self._json_pieces())

    def to_dict(self) -> dict[str, Any]:
        """The same as `to_json`, as plain data."""
        content: dict[str, Any] = json.loads(self.to_json())
        return content

    def _json_pieces(self) -> Iterator[str]:
        return json_pieces(self._content(), indent=2, ensure_ascii=False, default=str)


class Result(HasOrigin):
    """What a job gives back. It has a `label`, and all of it may be published."""

    _has_formats: ClassVar[bool] = False  # whether `_files` heeds its endings

    def _finish(self) -> None:
        """Work that is left until the result is kept, and the confidential rows are let go."""

    def _files(self, endings: Sequence[str]) -> Files:
        """What a server's catalogue offers of it. By default
        it is the result's JSON, or else its table as CSV."""
        from tierce._io.writers.delimited import spreadsheet_csv

        if isinstance(self, AsJson):
            return {"figures.json": text_writer(self.to_json() + "\n")}
        return {"table.csv": text_writer(spreadsheet_csv(self.to_arrow()))}  # type: ignore[attr-defined]

    def _abstract(self) -> str:
        """What the catalogue says of it."""
        return str(self.summary())  # type: ignore[attr-defined]

    @classmethod
    def _to_kept(cls, made: Any, store: "ResultStore") -> "Kept":
        """A result, or a list of them, as a JSON record and any arrays."""
        raise NotImplementedError

    @classmethod
    def _from_kept(cls, record: "Record", arrays: "Arrays", store: "ResultStore") -> Any:
        raise NotImplementedError


class JsonResult(Result, AsJson):
    """A result that is plain data, and so can come from a server. By default it is a dataclass,
    whose fields are its JSON."""

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write JSON, with the label in it."""
        json_output(job_of_kind(self._origin.kind).command, Path(path)).write(
            text_writer(self.to_json() + "\n"), inputs=self._origin.inputs, overwrite=overwrite
        )

    def _content(self) -> dict[str, Any]:
        return {"id": self._fields["label"]["id"], **self._fields}

    def _list_estimates(self) -> Iterable[Estimate]:
        """What a validation compares. A result that lists none cannot be validated."""
        return ()

    @property
    def _state(self) -> Any:
        """What `_rebuilt` needs, where the JSON is not enough."""
        return None

    @property
    def _state_to_keep(self) -> Any:
        """The same, in any form that `json_pieces` takes."""
        return self._state

    @classmethod
    def _rebuilt(cls, public: dict[str, Any], state: Any) -> Self:
        fields = {name: value for name, value in public.items() if name != "id"}
        return cls(**fields | {"label": Label(public["label"])})

    @classmethod
    def _to_kept(cls, made: Any, store: "ResultStore") -> "Kept":
        return {"packed": packed(one_or_all(as_list(made)), only_to_rebuild=True)}, {}

    @classmethod
    def _from_kept(cls, record: "Record", arrays: "Arrays", store: "ResultStore") -> Any:
        content = record["packed"]
        for part in as_list(content["state"] or content["public"]):
            if "is_stored" in (part := part.get("record", part)):
                part["is_stored"] = True
        return unpacked(content)


class AsFrame(HasOrigin):
    def to_arrow(self) -> "pa.Table":
        raise NotImplementedError

    def to_pandas(self) -> Any:
        optional("pandas", extra="pandas")
        return self.to_arrow().to_pandas(date_as_object=False)

    def to_polars(self) -> Any:
        return optional("polars", extra="polars").from_arrow(self.to_arrow())


def as_list(made: Any) -> list[Any]:
    """A batch's answers, a synthesis's copies, or the one result."""
    return made if isinstance(made, list) else [made]


def one_or_all(results: list[Any]) -> Any:
    return results if len(results) > 1 else results[0]


def without_infinities(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so an interval's open end is null."""
    return {name: None if x in (math.inf, -math.inf) else x for name, x in fields.items()}


def checked_confidence(confidence: object) -> float:
    if not 0.5 <= (level := exact(confidence) or 0) <= 0.9999:
        raise InputError(f"confidence must be from 0.5 to 0.9999, not {confidence!r}.")
    return float(level)
