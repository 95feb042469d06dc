"""The shortcuts for long and wide tables, against plain ways to get the same values."""

import itertools
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tierce
from tierce._backends.duck.bundles import Bundles
from tierce._features.synthesis import generate
from tierce._features.synthesis.correction.chances import Corrector
from tierce._features.synthesis.drawing import Odds
from tierce._features.synthesis.elimination import Graph
from tierce._features.synthesis.model import ColumnModel, Factor, FittedModel
from tierce._features.synthesis.spreading import draw_spread
from tierce._privacy.plans.histogram import Axis
from tierce._relations import counting
from tierce._schema.schema import load_schema
from tierce._storage import memory

from helpers.small_tables import integer

RANDOM = np.random.default_rng


def random_bins(sizes, rows):
    return RANDOM(0).integers(sizes, size=(rows, len(sizes)), dtype=np.int32).T.copy()


def own_odds(chances):
    """Each row has its own chances, and all share one `second`."""
    rows, size = chances.shape
    first = size * np.arange(1, rows + 1, dtype=np.int32)
    return Odds.of_any_value(np.append(np.ones(size), chances), first, 0 * first, size)


@pytest.mark.parametrize("work", [1, 1 << 23], ids=["in threads", "in one"])
def test_a_tally_counts_as_numpy_does(work, monkeypatch):
    monkeypatch.setattr(counting, "_WORK_A_TASK", work)
    sizes, scopes = [3, 1, 300, 5], [(), (2,), (3, 0), (0, 0), (2, 1, 3, 0)]
    bins, tally = random_bins(sizes, 2500), counting.Tally(sizes, scopes)
    tally.add(bins[:, :1100].copy())
    whole, *parts = tally.parts(tally.add(bins[:, 1100:].copy()))
    assert whole.tolist() == [2500]
    for scope, counts in zip(scopes[1:], parts, strict=True):
        edges = [range(sizes[axis] + 1) for axis in scope]
        assert (counts == np.histogramdd(bins[list(scope)].T, edges)[0].ravel()).all()


@given(st.lists(st.lists(st.integers(0, 5), max_size=3), max_size=9))
def test_bundling_histograms_changes_no_count(scopes):
    sizes = [3, 1, 300, 5, 2, 7]
    bins, tally = random_bins(sizes, 200), counting.Tally(sizes, scopes)
    (bundles := Bundles(sizes, scopes, 10**6)).add(bins)
    assert list(map(list, bundles.counts())) == list(map(list, tally.parts(tally.add(bins))))


def test_a_code_goes_by_the_last_remainder_that_it_fits():
    pairs = [(2, 1), (5, 0), (15, 10)]
    cells = Axis("x", [0, 1, 3], [2, 0, 1], remainders=pairs).cell_of(np.arange(60))
    last = [
        max((n for n, (d, r) in enumerate(pairs, 1) if x % d == r), default=0) for x in range(60)
    ]
    assert cells.tolist() == [[2, 0, 0, 1][each] for each in last]


@given(st.lists(st.sets(st.integers(0, 8), min_size=2, max_size=3), max_size=14))
def test_a_graph_costs_the_tables_of_its_own_order(scopes):
    sizes, total = [2, 3, 5, 7, 2, 3, 1, 11, 4], 0
    graph = Graph(sizes, map(tuple, scopes))
    assert sorted(graph.order()) == list(range(9))
    for variable in graph.order():
        table = {variable}.union(*(each for each in scopes if variable in each))
        scopes = [each for each in scopes if variable not in each] + [table - {variable}]
        total += math.prod(sizes[each] for each in table)
    assert graph.cells() == total


@pytest.mark.parametrize("most_cells", [1, 300, 10**6])
def test_merged_corrections_give_the_product_of_the_separate_ones(most_cells):
    sizes, generator = [4, 1, 6, 3, 11], RANDOM(1)
    bins, chances = random_bins(sizes, 500), generator.random((500, 11)) * (np.arange(11) != 2)
    corrections = [
        Factor((*parents, 4), generator.normal(size=[sizes[v] for v in (*parents, 4)]))
        for count in range(3)
        for parents in itertools.permutations(range(4), count)
    ]
    odds = Corrector(corrections, sizes, most_cells).corrected(4, own_odds(chances), bins)
    chances *= np.exp(sum(c.log_values[tuple(bins[list(c.scope[:-1])])] for c in corrections))
    found = odds.memory[odds.first[:, None] + np.arange(11)]
    assert found == pytest.approx(chances / chances.sum(axis=1, keepdims=True), rel=1e-4, abs=0)


def test_spread_draws_keep_the_totals_and_the_links_of_rows_with_odds_of_their_own():
    generator = RANDOM(2)
    chances = generator.dirichlet(np.full(10, 0.3), 300_000)
    drawn = draw_spread(own_odds(chances), 2**0.5 - 1, generator)
    # Independent draws would each be off by about 130.
    assert np.abs(np.bincount(drawn) - chances.sum(axis=0)).mean() < 30
    agreement = chances[np.arange(len(drawn)), drawn].mean()
    assert agreement == pytest.approx((chances**2).sum(axis=1).mean(), rel=0.005)


def test_the_rows_drawn_do_not_depend_on_the_number_of_threads(monkeypatch):
    schema = load_schema({"columns": dict.fromkeys("ab", integer(0, 9))})
    columns = [ColumnModel.unbinned(*each) for each in schema.columns.items()]
    model = FittedModel(schema, 0, columns, [Factor((0, 1), RANDOM(3).normal(size=(10, 10)))])
    monkeypatch.setattr(generate, "_CHUNK_CELLS", 1000)
    in_threads = generate.generate(model, 10_000, RANDOM(4))
    monkeypatch.setenv(memory.VARIABLE, "1")
    assert generate.generate(model, 10_000, RANDOM(4)).equals(in_threads)
    assert not in_threads[:500].equals(in_threads[500:1000])


def test_a_wide_table_keeps_a_hub_and_a_chain_though_rounds_share_an_offer():
    generator, columns = RANDOM(5), [RANDOM(6).integers(3, size=3000)]
    parents = [0] * 24 + list(range(24, 48))
    for parent in parents:
        is_copy = generator.random(3000) < 0.7
        columns.append(np.where(is_copy, columns[parent], generator.integers(3, size=3000)))
    names = [f"c{at}" for at in range(len(columns))]
    facts = {"type": "category", "values": ["0", "1", "2"], "nullable": False}
    real = pa.table([each.astype(str) for each in columns], names)
    schema = {"unit": False, "columns": dict.fromkeys(names, facts)}
    rows = tierce.synthesize(real, schema=schema, epsilon=5).to_arrow().to_pandas().to_numpy()
    agreement = [(rows[:, at] == rows[:, parent]).mean() for at, parent in enumerate(parents, 1)]
    assert np.mean(agreement) == pytest.approx(0.8, abs=0.04)  # independent columns give a third
    assert min(agreement) > 0.55
