"""What analysts compute from a synthetic table: slopes and means, at any budget and width."""

import itertools
import json
import tomllib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tierce
from tierce import InputError
from tierce._audit.replay import replay
from tierce._features.synthesis.bins import with_tail_bins
from tierce._features.synthesis.correction.raking import rake
from tierce._features.synthesis.correction.targets import Target, weigh
from tierce._features.synthesis.inference import Network
from tierce._features.synthesis.model import ColumnModel
from tierce._features.synthesis.spreading import drawer
from tierce._schema.schema import load_schema

from helpers.small_tables import category, integer, mean_l1

RANDOM = np.random.default_rng


def slope(table, outcome, predictor):
    both = table[[predictor, outcome]].dropna().to_numpy(float)
    return np.polyfit(*both.T, 1)[0]


def all_linked(rows):
    """Seven numbers with a correlation of 0.5 between every two, and a category that follows."""
    generator = RANDOM(0)
    values = generator.normal(size=(rows, 7)) + generator.normal(size=(rows, 1))
    table = pd.DataFrame((2 * values + 8).round().clip(0, 15).astype(int), columns=list("abcdefg"))
    facts = dict.fromkeys(table, integer(0, 15)) | {"h": category("low", "high")}
    return table.assign(h=np.where(values.sum(axis=1) > 0, "high", "low")), {"columns": facts}


@pytest.fixture(scope="module")
def linked_release():
    real, schema = all_linked(8000)
    return real, tierce.synthesize(real, schema=schema, epsilon=100)


def worst_correlation_error(real, release):
    numbers = list("abcdefg")
    drawn = release.to_pandas()[numbers].astype(float)
    return (drawn.corr() - real[numbers].corr()).abs().max(axis=None)


def test_links_that_no_junction_tree_could_hold_are_all_kept(linked_release):
    assert worst_correlation_error(*linked_release) < 0.02


def test_a_saved_model_keeps_its_corrections_for_further_draws(linked_release, tmp_path):
    real, release = linked_release
    release.model.save(path := tmp_path / "model.json")
    assert worst_correlation_error(real, tierce.load_model(path).sample(20_000)) < 0.02
    assert len(tierce.load_model(path).sample(0)) == 0
    path.write_text(json.dumps(json.loads(path.read_text()) | {"corrections": []}))
    assert worst_correlation_error(real, tierce.load_model(path).sample(20_000)) > 0.02


@pytest.mark.parametrize(
    "damage",
    [
        lambda each: each["scope"].reverse(),
        lambda each: each.update(scope=[99, 0]),
        lambda each: each.update(scope=[0, 0]),
        lambda each: each["log_values"].pop(),
    ],
)
def test_a_damaged_correction_is_refused(linked_release, tmp_path, damage):
    linked_release[1].model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    damage(next(each for each in document["corrections"] if len(each["scope"]) == 2))
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        tierce.load_model(path)


def test_raking_meets_a_loop_of_pairs_and_keeps_what_is_forbidden_empty():
    generator = RANDOM(0)
    truth = generator.gamma(2, size=(3, 4, 3))
    truth[0, 0] = 0
    truth *= 10_000 / truth.sum()
    network = Network([3, 4, 3], [(0, 1), (2,)])
    network.infer(np.array([-np.inf, *[0] * 14]))
    scopes = [s for k in (1, 2) for s in itertools.combinations(range(3), k)]
    targets = [Target(scope, np.einsum(truth, [0, 1, 2], scope), 1) for scope in scopes]
    for target in targets:
        target.believe(target.noisy, 1)
    bins = rake(network, targets, 10_000, 10_000, drawer(10_000, generator))[1]
    drawn = np.histogramdd(bins.T, [np.arange(size + 1) for size in truth.shape])[0]
    assert not drawn[0, 0].any()
    for target in targets:
        assert np.abs(np.einsum(drawn, [0, 1, 2], target.scope) - target.noisy).max() < 15


def test_raking_to_cross_products_does_not_raise_a_skewed_amount_s_mean():
    amounts, shares = np.array([0, 1, 3, 10, 30.0]), np.array([0.5, 0.3, 0.15, 0.045, 0.005])
    mean, generator = amounts @ shares, RANDOM(0)
    scores = (amounts - mean) / np.sqrt((amounts - mean) ** 2 @ shares)
    network = Network([5, 9, 9, 9], [(0,), (1,), (2,), (3,)])
    network.infer(np.append(np.log(shares), np.zeros(27)))
    targets = [
        Target((0, v), np.full((1, 1), 3000.0), 1, {0: scores, v: np.linspace(-1.55, 1.55, 9)})
        for v in (1, 2, 3)
    ] + [Target((0,), 10_000 * shares, 1)]
    for target in targets:
        target.slack = np.zeros(target.noisy.shape)
    bins = rake(network, targets, 10_000, 10_000, drawer(10_000, generator))[1]
    assert amounts[bins[0]].mean() == pytest.approx(mean, rel=0.01)
    assert np.corrcoef(bins[0], bins[1])[0, 1] > 0.15


def test_a_target_is_believed_only_if_it_differs_from_the_model_by_more_than_noise():
    generator, model = RANDOM(0), np.full((10, 10), 200.0)
    truths = [model * generator.lognormal(0, 0.5, model.shape), *[model] * 9]
    targets = [Target((0, 1), generator.normal(truth, 20), 400) for truth in truths]
    weigh(targets, [model] * 10)
    believed = [(200 / (200 + target.slack)).mean() for target in targets]
    assert believed[0] > 0.9 and np.median(believed[1:]) < 0.2


@pytest.mark.parametrize(("decay", "is_split"), [(2.5, True), (0, False)])
def test_a_long_tail_gets_bins_of_its_own(decay, is_split):
    column = load_schema({"columns": {"x": integer(0, 999)}}).columns["x"]
    codes = np.arange(1000)
    weights = (codes + 30.0) ** -decay
    weights *= 20_000 / weights.sum()
    tenths = np.minimum((np.cumsum(weights) - weights) // 2000, 9).astype(int)
    split = with_tail_bins(ColumnModel("x", column, codes, weights, tenths), 10, 50)
    assert (split.size > 10) == is_split and split.masses.min() >= 50
    means = np.bincount(split.bins, weights * codes) / split.masses
    variances = [np.cov(values, aweights=weights) for values in (means[split.bins], codes)]
    assert variances[0] > 0.9 * variances[1]


@pytest.mark.parametrize("unit", [False, {"column": "id", "max_rows": 2}], ids=["row", "person"])
def test_corrections_change_nothing_public_when_an_extreme_unit_is_added(unit, monkeypatch):
    real, schema = all_linked(6000)
    real = real.assign(**{name: real[name] // 2 for name in "abcdefg"})
    real["id"], schema["unit"] = np.arange(len(real)) // 2, unit
    extreme = dict.fromkeys("abcd", 10**9) | dict.fromkeys("efg", -1) | {"h": "low", "id": 5432}
    neighbour = pd.concat([real, pd.DataFrame([extreme] * (50 if unit else 1))])
    # Few enough that the pairs and triples must be selected, and that the test is quick.
    monkeypatch.setattr("tierce._features.synthesis.correction.stage._MAX_PAIRS", 5)
    monkeypatch.setattr("tierce._features.synthesis.correction.stage._MAX_TRIPLES", 5)
    monkeypatch.setattr("tierce._features.synthesis.correction.stage._LEAST_BEYOND", 0)

    def job(table):
        release = tierce.synthesize(table, schema=schema, epsilon=30, delta=0)
        return [release.model._to_json(), release.to_pandas().to_csv()]

    result = replay(job, neighbour, real, lambda output: json.loads(output[0])["label"])
    assert result.tightness == 1
    purposes = {step["purpose"] for step in json.loads(result.first.output[0])["label"]["steps"]}
    assert "each number's links with the other columns" in purposes
    assert "a marginal that the model has no room for" in purposes


def test_a_narrow_table_keeps_the_share_of_rows_that_spread_over_many_cells():
    generator = RANDOM(0)
    wed, age = generator.random(10_000) < 0.5, generator.integers(18, 90, 10_000)
    spouse = pd.Series(age + generator.integers(-5, 6, 10_000)).where(wed).astype("Int64")
    region = generator.choice(list("nesw"), 10_000)
    real = pd.DataFrame({"wed": wed * 1, "age": age, "spouse": spouse, "region": region})
    facts = [integer(0, 1), integer(18, 90), integer(10, 100, nullable=True), category(*"nesw")]
    schema = {"columns": dict(zip(real, facts, strict=True))}
    drawn = tierce.synthesize(real, schema=schema, epsilon=1).to_pandas()
    assert drawn.wed.mean() == pytest.approx(0.5, abs=0.025)
    assert slope(drawn, "spouse", "age") > 0.85


@pytest.mark.parametrize("values", [16, 17, 24])
def test_the_default_is_as_good_as_the_full_table_where_the_rows_fill_it(values):
    generator = RANDOM(0)
    shares = generator.dirichlet(np.full(values**3, 0.2))
    cells = np.unravel_index(generator.choice(values**3, 20_000, p=shares), [values] * 3)
    real = pa.table({name: each.astype(str) for name, each in zip("abc", cells, strict=True)})
    schema = {"columns": dict.fromkeys("abc", category(*map(str, range(values))))}
    default, whole = (
        mean_l1(real, tierce.synthesize(real, schema=schema, epsilon=1, **method).to_arrow(), 3)
        for method in ({}, {"method": "histogram"})
    )
    assert default < 1.2 * whole


def synthetic(shared, name, epsilon):
    (source,) = (shared / "data").glob(f"{name}.csv*")
    schema = shared / "schemas" / f"{name}.toml"
    return tierce.synthesize(source, schema=schema, epsilon=epsilon).to_pandas()


def test_a_large_budget_keeps_the_census_samples_links_with_income(shared):
    drawn = synthetic(shared, "acs20", 100)
    real = pd.read_csv(shared / "data" / "acs20.csv", na_values="N")

    def figures(table):
        earning = table[table.PINCP > 0].assign(log=lambda rows: np.log(rows.PINCP))
        teenagers = table[table.AGEP.between(15, 18)]
        return (
            slope(earning, "log", "EDU"),
            table[table.EDU == 11].PINCP.mean(),
            teenagers.PINCP.mean(),
        )

    assert figures(drawn) == pytest.approx(figures(real), rel=0.15)


def test_a_skewed_balance_keeps_its_slope_on_age(shared):
    schema = tomllib.loads((shared / "schemas" / "bank.toml").read_text())
    # Enough columns that most of the slope is lost without the corrections.
    names = ["age", "job", "marital", "education", "balance", "housing", "month"]
    schema["columns"] = {name: schema["columns"][name] for name in names}
    drawn = tierce.synthesize(shared / "data" / "bank.csv", schema=schema, epsilon=2).to_pandas()
    assert slope(drawn, "balance", "age") == pytest.approx(28, abs=9)
