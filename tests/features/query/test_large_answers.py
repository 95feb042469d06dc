"""The short cuts that a large answer takes give what the long way gives."""

import json
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from tierce import Vault
from tierce._privacy.plans.grouped import Groups
from tierce._relations.cross import Cross, key_column
from tierce._relations.scalar import TRUE
from tierce._vault.json_pieces import json_pieces
from tierce._vault.lazy_lists import LazyList, LazyTable

from helpers.small_tables import integer, tierce


def test_a_cross_is_its_list_of_groups():
    values = ((2.0, 0.0, None), ("x", "", None, "é"), (False, True))
    cross, listed = Cross(values), list(product(*values))
    assert list(cross) == [cross[at] for at in range(len(cross))] == listed
    assert (cross[-1], cross[3:9:2]) == (listed[-1], listed[3:9:2])
    for at in range(3):
        assert key_column(cross, at).tolist() == [group[at] for group in listed]
    rows = list(product((2, -0.0, None, 7.0, float("nan")), ("x", None, "y"), (True, None), [9]))
    places = [listed.index(row[:3]) if row[:3] in listed else -1 for row in rows]
    for groups in (cross, listed):
        assert Groups((TRUE,) * 3, groups).places_of(rows).tolist() == places


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("size", [0, 3, 2**14, 2**14 + 1])
def test_pieces_join_to_the_json_of_plain_lists(size, indent):
    numbers = [None if at % 7 == 0 else at % 500 / -2 for at in range(size)]
    texts = [("é\n%s", None, '", "')[at % 3] for at in range(size)]
    whole = [None if each is None else int(each) for each in numbers]
    floats = np.array(numbers, float)
    lazy = {'n"%d': LazyList(floats), "t": LazyList(np.array(texts, object))}
    assert (list(lazy['n"%d']), lazy["t"][-2:]) == (numbers, texts[-2:])

    def record(values, rows):
        return {'é"': [{"values": values, "labels": {}}, {1: (2, "x")}, [values]], "rows": rows}

    plain = record(whole, [{'n"%d': n, "t": t} for n, t in zip(numbers, texts, strict=True)])
    options = {"indent": indent, "ensure_ascii": not indent}
    pieces = json_pieces(record(LazyList(floats, int), LazyTable(lazy)), **options)
    assert "".join(pieces) == json.dumps(plain, **options)


def test_a_long_answer_goes_whole_to_its_file_and_in_part_to_the_screen(tmp_path):
    rows = pa.table({"a": [1, 300, 300], "b": [2, 250, 250]})
    columns = {"a": integer(1, 300), "b": integer(1, 250)}
    Vault(tmp_path / "v").add("t", rows, schema={"columns": columns}, epsilon=10**6)
    sql, out = "SELECT a, b, COUNT(*) AS n FROM t GROUP BY a, b", tmp_path / "out.csv"
    done = tierce("query", sql, "--vault", tmp_path / "v", "--epsilon", 10**5, "-o", out)
    assert done.stdout.splitlines()[-1] == "... and 74,940 more rows"
    counts = {(1, 2): 1, (300, 250): 2}
    every = ((a, b, counts.get((a, b), 0)) for a in range(1, 301) for b in range(1, 251))
    lines = [f"{a},{b},{n},{n},{n}" for a, b, n in every]
    assert out.read_text().splitlines()[1:] == lines
    stored = Vault(tmp_path / "v").query(sql, epsilon=10**5)
    assert stored.is_stored and stored.to_csv().splitlines()[1:] == lines
    assert Vault(tmp_path / "v").fetch(stored.label.id).to_arrow() == stored.to_arrow()
