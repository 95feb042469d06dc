from collections import Counter
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from tierce import BudgetError, InputError
from tierce._audit.replay import replay
from tierce._backends.choose import query_backend
from tierce._backends.duck.histograms import DuckHistogramBackend
from tierce._backends.sessions import Stored
from tierce._privacy.account import Account
from tierce._privacy.accounting.budget import Budget
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.ledger import Ledger, Terms
from tierce._privacy.neighbours import AddRemove, ReplaceOne
from tierce._privacy.plans.histogram import Axis, Candidate, Histogram, Marginals, Weight
from tierce._privacy.plans.keys import Keys
from tierce._privacy.plans.tallies import Crosstab, Margin, Total
from tierce._privacy.pricing import Pricing
from tierce._relations.relation import Table
from tierce._relations.scalar import Ref
from tierce._schema.schema import load_schema

from helpers.small_tables import filter_on, integer

SCHEMA = {"columns": {"x": integer(0, 3)}}
BY_X = Histogram((Axis("x", range(4)),))
BUDGETS = [{"rho": 0.02}, {"epsilon": 0.3, "delta": 0}]


def candidate(estimate, weight=1, penalty=0):
    return Candidate(BY_X, np.array(estimate), weight, penalty)


def among(*candidates):
    return Marginals(candidates)


@pytest.mark.parametrize("budget", BUDGETS, ids=str)
def test_a_measurement_is_unbiased_and_knows_its_variance(budget):
    privacy = filter_on({"x": range(20_000)}, {"columns": {"x": integer(0, 19_999)}}, **budget)
    answer = privacy.noisy_sum(Histogram((Axis("x", range(20_000)),)), Fraction(1, 2), "test")
    assert answer.variance == pytest.approx(50 if "rho" in budget else 2 / 0.15**2, rel=0.01)
    assert answer.values.mean() == pytest.approx(1, abs=0.25)
    assert answer.values.var() == pytest.approx(answer.variance, rel=0.05)
    assert not answer.values.flags.writeable


@pytest.mark.parametrize("share", [Fraction(2, 3), Fraction(0), Fraction(-1), 0.1])
def test_no_more_than_the_price_can_be_spent(share):
    privacy = filter_on({"x": [1]}, SCHEMA, rho=1)
    privacy.noisy_sum(BY_X, Fraction(1, 2), "test")
    with pytest.raises(ValueError, match="share"):
        privacy.noisy_sum(BY_X, share, "test")
    with pytest.raises(ValueError, match="share"):
        privacy.select(among(candidate([0] * 4)), share, "test")


@pytest.mark.parametrize("budget", BUDGETS, ids=str)
def test_the_worst_neighbour_reaches_the_sensitivity_and_no_further(budget):
    schema = {**SCHEMA, "unit": {"column": "id", "max_rows": 3}}
    table = {"x": [0, 1], "id": ["a", "b"]}
    heavy = {"x": table["x"] + [2] * 10_000, "id": table["id"] + ["c"] * 10_000}
    for operation in (
        lambda privacy: privacy.noisy_sum(BY_X, Fraction(1), "test"),
        lambda privacy: privacy.select(
            among(candidate([0] * 4, 5), candidate([9] * 4)), Fraction(1), ""
        ),
    ):

        def job(rows, operation=operation):
            privacy = filter_on(rows, schema, **budget)
            operation(privacy)
            return privacy.label({})

        assert replay(job, table, heavy, lambda label: label).tightness == 1


def test_selection_costs_an_eighth_of_epsilon_squared():
    privacy = filter_on({"x": [0, 0, 0]}, SCHEMA, rho=4000 / 8)
    plan = among(candidate([3, 0, 0, 0]), candidate([0] * 4, penalty=1))
    picks = Counter(privacy.select(plan, Fraction(1, 4000), "test").choice for _ in range(4000))
    assert stats.binomtest(picks[1], 4000, 1 / (1 + np.exp(-1))).pvalue > 1e-3
    assert stats.binomtest(picks[1], 4000, 1 / (1 + np.exp(-1.3))).pvalue < 1e-6


@pytest.mark.parametrize(
    "bad",
    [candidate([0.5] * 4), candidate([0]), candidate([0] * 4, -9), candidate([0] * 4, 1, 0.5)],
)
def test_a_malformed_candidate_is_refused_before_it_costs_anything(bad):
    privacy = filter_on({"x": [1]}, SCHEMA, rho=1)
    with pytest.raises(ValueError, match="candidate"):
        privacy.select(among(bad), Fraction(1), "test")
    assert privacy.unspent == 1


def test_the_units_column_cannot_be_measured():
    privacy = filter_on(
        {"x": [1], "id": ["a"]}, {**SCHEMA, "unit": {"column": "id", "max_rows": 1}}, rho=1
    )
    with pytest.raises(ValueError, match="schema's columns"):
        privacy.noisy_sum(Histogram((Axis("id", [0]),)), Fraction(1), "test")


def test_the_charge_is_on_disk_before_any_row_is_read(tmp_path):
    ledger = Ledger(tmp_path / "ledger.sqlite")
    account = Account(ledger, "t", Terms(None, "add-remove", Budget.of(epsilon=1).as_total()))
    ledger.open_account("t", account.terms)
    charges_at_each_read = []

    class Spy:
        schema = load_schema(SCHEMA)

        def counts(self, plans):
            charges_at_each_read.append(len(Ledger(tmp_path / "ledger.sqlite").charges("t")))
            return [np.zeros(4, np.int64)]

    PrivacyFilter(Spy(), Pricing("test", Budget.of(epsilon=1), 1), account).noisy_sum(
        BY_X, Fraction(1), "test"
    )
    with pytest.raises(BudgetError):
        PrivacyFilter(Spy(), Pricing("test", Budget.of(epsilon=1), 1), account)
    assert charges_at_each_read == [1]
    with pytest.raises(InputError, match="unit of t is fixed"):
        filter_on({}, {**SCHEMA, "unit": {"column": "id", "max_rows": 1}}, account, epsilon=0.1)


@pytest.mark.parametrize(
    ("starts", "cells"), [([1, 2], None), ([0, 0], None), ([0, 1], [0, -1]), ([], None)]
)
def test_an_axis_must_give_every_code_one_cell(starts, cells):
    with pytest.raises(ValueError, match="axis"):
        Axis("x", starts, cells)


@pytest.mark.parametrize("budget", [{"epsilon": 1, "delta": 0}, {"rho": 1}], ids=str)
def test_weights_give_sums_whose_sensitivity_is_their_reach(budget):
    schema = {"columns": {"x": integer(0, 2), "y": integer(0, 1)}}
    weights = Weight(Axis("x", [0, 1, 2]), [-7, 0, 3]), Weight(Axis("y", [0, 1]), [1, 5])

    def job(rows):
        privacy = filter_on(dict(zip("xy", zip(*rows, strict=True), strict=True)), schema, **budget)
        privacy.noisy_sum(Histogram((), weights), Fraction(1), "a cross-product")
        return privacy.label({})

    rows = [(2, 1), (2, 0), (1, 1)]
    result = replay(job, rows, [*rows, (0, 1)], lambda label: label)
    assert result.first.calls[0].exact == {0: 18} and result.tightness == 1


def test_parts_share_one_price():
    privacy = filter_on({"x": [1]}, {"columns": {"x": integer(0, 2)}}, rho=1)
    part = privacy.part(Fraction(3, 4))
    part.noisy_sum(Histogram(()), Fraction(1), "all of the part")
    for each in (part, privacy):
        with pytest.raises(ValueError, match="add up"):
            each.noisy_sum(Histogram(()), Fraction(1, 2), "too much")
    assert [step["cost"] for step in privacy.label({})["steps"]] == [{"rho": 0.75}]


def test_the_rest_of_a_pure_price_buys_gaussian_noise_that_implies_it():
    backend = DuckHistogramBackend(pa.table({"x": [1]}), load_schema(SCHEMA))
    privacy = PrivacyFilter(backend, Pricing("test", Budget.of(1, 1e-6), 1, thresholds=True), None)
    privacy.noisy_sum(BY_X, Fraction(1, 4), "first")
    rest = privacy.rest(is_gaussian=True)
    sigma = rest.noisy_sum(BY_X, Fraction(1), "the rest").noise.scale
    # The Gaussian mechanism's exact delta at the epsilon that was left (Balle and Wang 2018).
    far, near = (stats.norm.cdf(side / (2 * sigma) - 0.75 * sigma) for side in (1, -1))
    assert 1e-9 < far - np.exp(0.75) * near <= 1e-6 - rest.allowance.delta
    with pytest.raises(ValueError, match="add up"):
        privacy.rest()
    pure = filter_on({"x": [1]}, SCHEMA, epsilon=1, delta=0)
    with pytest.raises(ValueError, match="needs a delta"):
        pure.rest(is_gaussian=True)


def test_keys_need_a_price_for_thresholds_and_rows_need_a_cap():
    schema = {"unit": {"column": "who"}, "columns": {"x": {"type": "category"}}}
    privacy = filter_on({"x": ["a"], "who": ["p"]}, schema, epsilon=1)
    with pytest.raises(ValueError, match="Bound a unit's rows"):
        privacy.noisy_sum(Histogram(()), Fraction(1, 2), "too early")
    privacy.bound_contributions(2)
    with pytest.raises(ValueError, match="only once"):
        privacy.bound_contributions(1)
    with pytest.raises(ValueError, match="not priced"):
        privacy.select_keys(Keys(("x",)), Fraction(1, 2), "keys")
    assert privacy.unspent == 1


def crosstab_filter(protects):
    rows, x = pa.table({"x": [0, 1, 1, 3]}), Ref(1, "number")
    backend = query_backend({"data": Stored(load_schema(SCHEMA), rows, ["x"])})
    pricing = Pricing("test", Budget.of(rho=1), measurements=1, protects=protects)
    table = Table("data", ((x, "x"),), has_unit=False)
    return PrivacyFilter(backend, pricing, None), Crosstab(table, x, places=2, kinds=2)


def test_an_operation_takes_only_its_own_kinds_of_plan():
    class Derived(Histogram):
        pass

    privacy = filter_on({"x": [1]}, SCHEMA, rho=1)
    for operation, plan in [
        (privacy.noisy_sum, Derived(())),
        (privacy.noisy_sum, among(candidate([0] * 4))),
        (privacy.select, BY_X),
        (privacy.select_keys, BY_X),
    ]:
        with pytest.raises(ValueError, match="knows no plan"):
            operation(plan, Fraction(1, 2), "test")
    assert privacy.unspent == 1


def test_a_plan_runs_only_for_neighbours_that_its_proof_covers():
    privacy, _ = crosstab_filter(ReplaceOne())
    with pytest.raises(ValueError, match="no proof for ReplaceOne"):
        privacy.noisy_sum(BY_X, Fraction(1), "test")
    assert privacy.unspent == 1


@pytest.mark.parametrize(("protects", "l2"), [(AddRemove(), 1), (ReplaceOne(), 2**0.5)], ids=str)
def test_the_sensitivity_follows_the_neighbours(protects, l2):
    privacy, crosstab = crosstab_filter(protects)
    privacy.noisy_sum(Margin(crosstab, np.arange(2), np.arange(2)), Fraction(1), "test")
    (step,) = privacy.label({}).steps
    assert step["sensitivity"] == {"l2": pytest.approx(l2)}
    assert step["noise"] == {"sigma": pytest.approx(l2 / 2**0.5)}


def test_an_exact_total_is_priced_for_given_once_and_stated_on_the_label():
    for protects, refusal in [(AddRemove(), "no proof"), (ReplaceOne(), "No total was paid for")]:
        privacy, crosstab = crosstab_filter(protects)
        with pytest.raises(ValueError, match=refusal):
            privacy.invariant(Total(crosstab))
    privacy, crosstab = crosstab_filter(ReplaceOne("all rows"))
    part = privacy.part(Fraction(1, 2))
    assert part.invariant(Total(crosstab)) == 4
    assert privacy.label({}).invariants == {"total": 4}
    with pytest.raises(ValueError, match="one exact total"):
        privacy.invariant(Total(crosstab))


def test_kept_counts_and_scores_go_when_a_column_is_read_another_way():
    schema = {"columns": {"x": {"type": "integer", "min": 0, "max": 3}}}
    privacy, share = filter_on({"x": [None] * 50}, schema, rho=1e6), Fraction(1, 4)
    choices = among(candidate([50, 0, 0, 0]), candidate([0, 0, 50, 0]))
    for filler, worst in ((0, 1), (2, 0)):
        privacy.read_blanks_as("x", filler)
        assert privacy.select(choices, share, "").choice == worst
        assert privacy.noisy_sum(BY_X, share, "").values[filler] == 50
