"""A job on two vaults with the same noise, so that their exact integers can be compared."""

import random
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest

from tierce._privacy.noise import entropy, primitives

NOISE = ("laplace", "gaussian", "exponential", "common_keys")


@contextmanager
def same_noise():
    """Gives the list that takes the exact input of each call for noise."""
    inputs = []

    def spy(name):
        own = getattr(primitives, name)

        def call(*arguments, **options):
            if name == "common_keys":  # they come in no fixed order, and each takes its own noise
                arguments = (dict(sorted(arguments[0].items())), *arguments[1:])
            inputs.append(np.ravel(arguments[0]).tolist())
            return own(*arguments, **options)

        return call

    with (
        patch.object(entropy, "random_bytes", random.Random(0).randbytes),
        patch.multiple(primitives, **{name: spy(name) for name in NOISE}),
    ):
        yield inputs


def assert_alike(pair, job, exactly=True):
    runs = []
    for vault in pair:
        with same_noise() as inputs:
            runs.append((job(vault), inputs))
    (ours, our_inputs), (theirs, their_inputs) = runs
    if exactly:
        assert their_inputs == our_inputs
        assert theirs == ours
    else:
        assert theirs == pytest.approx(ours, rel=1e-4, abs=1e-4)


def query(sql, **options):
    return lambda vault: vault.query(sql, **{"epsilon": 5, "fresh": True} | options).rows
