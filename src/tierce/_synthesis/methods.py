"""The families of synthesizer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tierce._schema.schema import Schema
from tierce._synthesis import adaptive
from tierce._synthesis.model import FittedModel
from tierce._synthesis.survey import Job
from tierce.errors import InputError


@dataclass(frozen=True)
class Needs:
    """What a job must be priced for."""

    measurements: int  # about how many ways its budget is split, for the choice of noise
    thresholds: bool = False


@dataclass(frozen=True)
class Method:
    # From public facts, in which domains may still be open. It may refuse; `fit` may not.
    needs: Callable[[Schema, Sequence[tuple[str, ...]]], Needs]
    fit: Callable[[Job], tuple[FittedModel, list[str]]]  # the model, and cautions for its user


METHODS = {
    "adaptive": Method(
        lambda schema, important: Needs(adaptive.expected_measurements(schema, important)),
        adaptive.fit_adaptive,
    ),
}


def method_named(name: str) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"There is no method {name!r}. Use {' or '.join(METHODS)}.")
    return METHODS[name]
