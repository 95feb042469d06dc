"""An answer's numbers, each named by its column and its group. Where there are intervals for the
population, it is those that are listed."""

from collections.abc import Iterator
from typing import Any

from tierce._features.query.answer_text import key_texts
from tierce._features.query.shown import Shown
from tierce._jobs.estimates import Estimate


def estimates_in(shown: list[Shown]) -> Iterator[Estimate]:
    count = len(shown[0].values)
    keys = {each.name: key_texts(each, count) for each in shown if each.low is None}
    noisy = {each.name: _cells(each) for each in shown if each.low is not None}
    for at in range(count):
        group = ", ".join(f"{name} = {texts[at]}" for name, texts in keys.items())
        for name, cells in noisy.items():
            value, ends, own = next(cells)
            noise_share = 1.0
            if own.get("se") and own.get("total_se"):
                ends = own["low"], own["high"]
                noise_share = max(1 - (own["se"] / own["total_se"]) ** 2, 0)
            yield Estimate(name, group, value, *ends, noise_share=noise_share)


def _cells(column: Shown) -> Iterator[tuple[Any, tuple[Any, Any], dict[str, Any]]]:
    """Each row's value, its interval, and its figures for the population."""
    for value, low, high, *others in zip(*column.flat().values(), strict=True):
        yield value, (low, high), dict(zip(column.population, others, strict=True))
