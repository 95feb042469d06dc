"""Replay of every model on hard neighbours."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from tierce._audit.replay import PrivacyFaultError, replay
from tierce._backends import vectors
from tierce._backends.duck import design_rows
from tierce._backends.duck.programs import Program
from tierce._backends.streaming import parts
from tierce._features.estimators.estimators import vault_job
from tierce._features.hypothesis_tests.job import ChiSquare
from tierce._features.regression.job import Regress
from tierce._jobs.runner import run
from tierce.models import PCA, KMeans, LogisticRegression

from helpers.regression_study import COLUMNS, Raw, study

pytestmark = pytest.mark.filterwarnings("error")
OPEN = COLUMNS | {name: {"type": "number"} for name in ("x", "z", "y", "chosen", "effect")}
BUDGETS = [{"epsilon": 5}, {"epsilon": 5, "delta": 0}, {"epsilon": 1e5}]
REQUESTS = [
    Regress("data", "y ~ x * g + I(age^2) + rare"),
    Regress("data", "y ~ 0 + x + z", weights="w"),
    Regress("data", "effect ~ chosen + x | z + age + x"),
    Regress("data", "yes ~ x + g", family="logit"),
    Regress("data", "yes ~ x + g", family="probit", weights="w"),
    Regress("data", "count ~ x + g + offset(z)", family="poisson"),
]
EXTREMES = [1e308, -1e20, np.nan, np.inf, 40.0]


def neighbours(extreme, copies=1, rows=600):
    base = study(rows)
    added = study(copies, seed=1).assign(id=-1, w=1e6, count=10**4, x=extreme, y=-extreme, rare=1)
    return base, pd.concat([added, base])


def regression(request, schema, budget, frame):
    return run(replace(request, **budget), Raw(frame, schema)).to_dict()


def replayed(job, pair):
    return replay(job, *pair, claim=lambda public: public["label"])


@pytest.mark.parametrize("copies", [1, 9000])
@pytest.mark.parametrize("at", range(len(REQUESTS)))
@pytest.mark.parametrize("turn", range(len(BUDGETS)))
def test_regressions(at, turn, copies):
    schema = {"columns": OPEN, "unit": {"column": "id"} if copies > 1 else None}
    pair = neighbours(EXTREMES[(at + turn) % len(EXTREMES)], copies)
    replayed(partial(regression, REQUESTS[at], schema, BUDGETS[turn]), pair)


@pytest.mark.parametrize("copies", [1, 50])
def test_every_step_that_a_long_tail_adds(copies):
    """The added unit is one of the outliers that the tail's counts are about."""
    schema = {"columns": OPEN, "unit": {"column": "id"} if copies > 1 else None}
    base, more = neighbours(40.0, copies, rows=9000)
    base["y"] = base.x * np.random.default_rng(0).pareto(1.5, len(base))
    pair, purposes = (base, pd.concat([more[:copies], base])), set()

    def job(frame):
        public = regression(Regress("data", "y ~ x + age"), schema, {"epsilon": 2}, frame)
        purposes.update(step["purpose"] for step in public["label"]["steps"])
        return public

    replayed(job, pair)
    assert {"outlying scores", "clipping norm of a unit's residuals"} <= purposes
    assert ("number of rows" in purposes) == (copies > 1)


@pytest.mark.parametrize(
    ("request_", "budget", "copies"),
    [
        (Regress("data", "count ~ x + offset(z)", family="negbin"), BUDGETS[0], 50),
        (Regress("data", "count ~ g", family="negbin", weights="w"), BUDGETS[1], 1),
        (Regress("data", "count ~ x", family="quantile", quantile=0.9), BUDGETS[0], 50),
        (Regress("data", "y ~ ns(x, df = 2)", family="quantile"), BUDGETS[1], 1),
        (Regress("data", "y ~ bs(x, df = 4) + poly(age, 2)"), BUDGETS[2], 50),
    ],
)
def test_further_families_and_splines(request_, budget, copies):
    schema = {"columns": OPEN, "unit": {"column": "id"} if copies > 1 else None}
    replayed(partial(regression, request_, schema, budget), neighbours(-1e20, copies))


def test_unlisted_levels():
    schema = {"columns": OPEN | {"g": {"type": "category"}}}
    base, more = neighbours(3.0)
    more.iloc[0, more.columns.get_loc("g")] = "secret"
    replayed(partial(regression, REQUESTS[0], schema, {"epsilon": 20}), (base, more))


@pytest.mark.parametrize("copies", [1, 50])
@pytest.mark.parametrize("request_", [Regress("data", "y ~ x + g"), REQUESTS[3]], ids=["y", "yes"])
def test_columns_with_no_type(request_, copies):
    columns = {name: {"type": "unknown"} for name in ("y", "yes", "x", "g")}
    schema = {"columns": columns, "unit": {"column": "id"} if copies > 1 else None}
    base, more = (frame.astype(str) for frame in neighbours(3.0, copies))
    more.loc[more.id == "-1", ["x", "yes", "g"]] = "secret", "secret", "7"
    replayed(partial(regression, request_, schema, {"epsilon": 20}), (base, more))


@pytest.mark.parametrize("request_", REQUESTS[::3], ids=lambda r: r.family)
def test_no_row_against_one(request_):
    frame = study(2).assign(age=[10, 60])
    asked = replace(request_, where="age > 50")
    replayed(partial(regression, asked, {"columns": OPEN}, {"epsilon": 1}), (frame[:1], frame))


@pytest.mark.parametrize("copies", [1, 50])
@pytest.mark.parametrize("budget", BUDGETS, ids=str)
@pytest.mark.parametrize("kind", [PCA, KMeans, LogisticRegression])
def test_estimators(kind, budget, copies):
    def job(frame):
        estimator, target = kind(**budget), "yes" if kind is LogisticRegression else None
        tables = Raw(frame, {"columns": OPEN, "unit": {"column": "id"} if copies > 1 else None})
        run(vault_job(estimator, "data", ["x", "z", "y"], target, None, False), tables).give_to(
            estimator
        )
        return {"fitted": repr(vars(estimator)), "label": estimator.label_}

    replayed(job, neighbours(1e200, copies))


def test_chi_square():
    def job(frame):
        tables = Raw(frame, {"columns": OPEN, "unit": {"column": "id"}})
        return run(ChiSquare("data", "g", "rare", epsilon=1), tables).to_dict()

    replayed(job, neighbours(1.0, 100))


def test_a_unit_adds_the_same_wherever_the_blocks_are_cut():
    schema, frame = {"columns": OPEN, "unit": {"column": "id"}}, neighbours(5.0, 300)[1]
    tightness = []
    for request in REQUESTS[1:4]:

        def job(given, request=request):
            size = 1 << 16 if given is frame else 70
            with (
                patch.object(parts, "BATCH_ROWS", size),
                patch.object(design_rows, "_PACKED_VALUES", size),
            ):
                return regression(request, schema, {"epsilon": 5}, given)

        tightness.append(replayed(job, (frame, frame.sample(frac=1, random_state=0))).tightness)
    assert tightness == [0, 0, 0]


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (Program, "clipping_factor", lambda units, size, bound: units.apply("<=", size, size)),
        (vectors, "CLIPPED_NORM", 1.01 * vectors.CLIPPED_NORM),
    ],
)
def test_planted_faults_are_caught(owner, name, fault):
    schema = {"columns": OPEN, "unit": {"column": "id"}}
    with patch.object(owner, name, fault), pytest.raises(PrivacyFaultError):
        replayed(partial(regression, REQUESTS[0], schema, {"epsilon": 5}), neighbours(4.0, 500))
