"""A made-up health and labour survey, with the skew, heaps, gaps and links that real ones have."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_REGIONS = {
    "capital": 0.31,
    "coast": 0.24,
    "highlands": 0.04,
    "lakes": 0.09,
    "plains": 0.14,
    "valley": 0.18,
}
_SCHOOLING = ["none", "primary", "secondary", "vocational", "degree"]


def make_population(people: int, seed: int = 0) -> pa.Table:
    generator = np.random.default_rng(seed)

    def normal(spread: float) -> NDArray[np.float64]:
        return generator.normal(0, spread, people)

    def chance(log_odds: Any) -> NDArray[np.bool_]:
        happens: NDArray[np.bool_] = generator.logistic(size=people) < log_odds
        return happens

    region = generator.choice(list(_REGIONS), people, p=list(_REGIONS.values()))
    urban = region == "capital"
    survival = np.exp(-((np.arange(106) / 80) ** 7))
    age = generator.choice(106, people, p=survival / survival.sum())
    age = np.where(urban & (age > 50) & chance(-1), generator.integers(20, 40, people), age)
    female = chance(np.maximum(age - 65, 0) / 35)
    child = age < 16

    wed = (age >= 18) & chance(np.minimum((age - 30) / 4, 1.8) - 0.5 * urban)
    widowed, divorced = chance((age - 85) / 7 + female), chance(np.minimum(age - 50, 0) / 10 - 1.4)
    marital = np.select([~wed, widowed, divorced], ["single", "widowed", "divorced"], "married")

    attainment = normal(1) + 0.6 * urban - np.maximum(age - 40, 0) / 40
    level = np.minimum(
        np.digitize(attainment, [-2.6, -1.3, 0, 0.6]), np.digitize(age, [7, 15, 18, 22])
    )
    employment = np.select(
        [
            chance((age - 64) / 2),
            chance((19 - age) / 2 + attainment),
            chance(-3.6 + 1.6 * (female & wed)),
            chance(-1.9 - 0.35 * level),
        ],
        ["retired", "student", "at home", "unemployed"],
        "employed",
    )
    works = (employment == "employed") & ~child
    hours = np.where(chance(-2 + 1.2 * female), 21 + normal(6), 41 + normal(6))
    hours = np.clip(np.where(chance(1), 5 * np.rint(hours / 5), np.rint(hours)), 1, 90)

    wage = np.exp(
        2.5 + 0.2 * level + 0.2 * urban - 0.1 * female - ((age - 50) / 42) ** 2 + normal(0.45)
    )
    pension = np.exp(9.3 + 0.15 * level + normal(0.4))
    odd_jobs = np.exp(8.3 + normal(0.8)) * chance(0)
    income = np.select([works, employment == "retired"], [48 * hours * wage, pension], odd_jobs)
    income = np.minimum(np.where(chance(-0.5), income.round(-3), income.round(2)), 1e6)

    smoker = chance(-0.3 - 0.35 * level - 0.35 * female - np.maximum(age - 60, 0) / 15) & ~child
    pressure = normal(1)
    systolic = np.clip(103 + 0.5 * age - 4 * female + 4 * smoker + 12 * pressure, 70, 240)
    diastolic = np.clip(62 + 0.3 * np.minimum(age, 55) + 6 * pressure + normal(5), 40, 140)
    diabetes = chance(-5.6 + 0.055 * age + 0.5 * pressure + 0.5 * smoker - 0.12 * level)
    days_ago = generator.exponential(np.where(diabetes, 70, 620 - 4.5 * age)).astype(int)

    return pa.table(
        {
            "region": region,
            "age": age,
            "sex": np.where(female, "F", "M"),
            "marital_status": marital,
            "education": np.take(_SCHOOLING, level),
            "employment": pa.array(employment, mask=child),
            "hours_worked": pa.array(hours.astype(int), mask=~works),
            "income": pa.array(income, mask=child | chance(-3)),
            "smoker": pa.array(smoker, mask=child),
            "systolic": systolic.astype(int),
            "diastolic": np.minimum(diastolic, systolic - 10).astype(int),
            "diabetes": diabetes,
            "last_visit": pa.array(np.datetime64("2025-12-31") - days_ago, mask=days_ago > 1095),
        }
    )
