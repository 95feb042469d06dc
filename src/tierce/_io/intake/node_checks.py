"""What stops the steward in a list of edges: a line that is no edge, or one node spelt two ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierce._io.intake.raw import Positions, RawBatch, RawColumn, Source, text_of
from tierce._schema.ids import loose_id
from tierce._schema.schema import Schema, fold
from tierce._schema.spellings import DECIMAL
from tierce._schema.texts import WHOLE, canonical
from tierce._storage.parquet import read_checked
from tierce.errors import InputError

_STRAY_WORDS = 20
_DIGITS = re.compile(r"\d+")
_PLAIN_NUMBER = "^(0|[1-9][0-9]*)$"
_CODE = re.compile(r"(\D*\d){3}")


class NodeChecks:
    """Wraps a source's batches, and keeps every node's text for checks after the last one."""

    def __init__(self, source: Source, schema: Schema, ids: str | None, by_node: bool) -> None:
        self._source, self._schema, self._ids, self._by_node = source, schema, ids, by_node
        self._ends: Counter[str] = Counter()
        self._places: dict[str, int] = {}  # where each node first comes

    def batches(self, positions: Positions) -> Iterator[RawBatch]:
        for batch in self._source.batches(positions):
            self._add(batch)
            yield batch
        for text in ("", *self._schema.missing):
            self._places.pop(text, None)
        words = [text for text in self._places if not _is_number(text)]
        if self._source.settings.get("may_have_header"):
            self._refuse_header(words)
        if not self._schema.records_only:
            self._refuse_stray_words(words)
        if self._ids != "exact":
            self._refuse_two_spellings(has_words=bool(words))

    def _add(self, batch: RawBatch) -> None:
        for raw in (each.distinct() for each in batch.columns.values()):
            index = np.arange(len(batch.places)) if raw.index is None else raw.index
            used, firsts, counts = np.unique(index, return_index=True, return_counts=True)
            places = batch.places[firsts].tolist()
            for cell, place, count in zip(raw.only(used).cells(), places, counts, strict=True):
                text = text_of(cell)
                self._ends[text] += int(count)
                self._places[text] = min(self._places.get(text, place), place)

    def _refuse_header(self, words: list[str]) -> None:
        """Refuse a first line whose nodes occur nowhere else and are unlike the other nodes."""
        top = min(self._places.values(), default=0)
        first = [text for text, place in self._places.items() if place == top]
        stems = {_DIGITS.sub("0", text) for text in words if text not in first}
        is_caption = all(
            not (_is_number(text) or _CODE.match(text) or _DIGITS.sub("0", text) in stems)
            and (self._ends[text] == 1 or not stems)
            for text in first
        )
        if is_caption and len(first) < len(self._places):
            raise InputError(
                f"Line {top} of {self._source.name} may be a header or a title, and not an edge. "
                f"Give the header's line, as in --header {top}, or --header none if it is an edge. "
                "If the ends are not the first two columns, name them with --ends."
            )

    def _refuse_stray_words(self, words: list[str]) -> None:
        """Such as NA, a total or a note, where the nodes are numbers."""
        if self._schema.header is False:  # the steward's word that the top lines are edges
            numbered = (place for text, place in self._places.items() if _is_number(text))
            top = min(numbered, default=0)
            words = [text for text in words if self._places[text] > top]
        if 0 < len(words) <= min(_STRAY_WORDS, len(self._places) / 3):
            place = min(map(self._places.__getitem__, words))
            raise InputError(
                f"{self._source.name} has numbers for nodes, but {self._source.place_word} {place} "
                "has a word. Take out what is no edge. If each is one, give --records-only, or set "
                "records_only = true in the schema."
            )

    def _refuse_two_spellings(self, has_words: bool) -> None:
        """7e0 is never read as 7, since among words it may be a code."""
        spellings: dict[str, dict[str, int]] = defaultdict(dict)
        alike = loose_id if self._by_node else fold
        for text, place in self._places.items():
            node = self._node(text)
            spellings[alike(node if has_words else canonical(node))].setdefault(node, place)
        for places in spellings.values():
            if len(places) > 1:
                one, other, *_ = sorted(places.values())
                like = "7 and 007" if self._by_node else "100000 and 1e+05"
                advice = (
                    "1.5 and 1.50. Spell it one way"
                    if self._ids
                    else f"Ann and ANN or {like}. If such ids are one node, give --ids loose"
                )
                raise InputError(
                    f"In {self._source.name}, {self._source.place_word}s {one} and {other} may "
                    f"spell one node in two ways, like {advice}. If they are two, give --ids exact "
                    "(in Python, ids='exact')."
                )

    def _node(self, text: str) -> str:
        """By default 7, 007 and 7.0 are one node, unless nodes are the unit of privacy."""
        if self._ids:
            return loose_id(text)
        return canonical(text) if WHOLE.fullmatch(text) and not self._by_node else text


def check_nodes(
    name: str, schema: Schema, rows: pa.Table | str, ends: list[str], ids: str | None, by_node: bool
) -> None:
    """The same checks, on a table that has been taken in."""
    try:
        table = read_checked(rows, ends) if isinstance(rows, str) else rows
    except (OSError, pa.ArrowInvalid):
        raise InputError(f"The rows of {name} are damaged. Add the table again.") from None
    columns = {end: table[end].cast(pa.large_string()).combine_chunks() for end in ends}
    nodes = pc.unique(pa.concat_arrays(list(columns.values())))
    if pc.all(pc.match_substring_regex(nodes, _PLAIN_NUMBER), min_count=0).as_py():
        return
    # A word such as NA would make one unit of many people, unless the schema lists it as a node.
    if not by_node or any(schema.columns[end].declared for end in ends):
        schema = schema.model_copy(update={"records_only": True})
    raw = {end: RawColumn.of_arrow(cells) for end, cells in columns.items()}
    source = Source(name, ends, lambda _: iter([RawBatch(raw, np.arange(len(table)) + 1)]))
    list(NodeChecks(source, schema, ids, by_node).batches({}))


def _is_number(text: str) -> bool:
    return text.isdigit() or bool(DECIMAL.fullmatch(text))
