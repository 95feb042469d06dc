"""A million exact draws, beside OpenDP's. See docs/benchmarks.md."""

import time
from collections.abc import Callable

import numpy as np
import opendp.prelude as dp

from tierce import mechanisms

ZEROS = np.zeros(1_000_000, np.int32)


def seconds(call: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.process_time()
    call(*arguments, **options)
    return time.process_time() - start


if __name__ == "__main__":
    dp.enable_features("contrib")
    domain = dp.vector_domain(dp.atom_domain(T=int))
    for scale in (10.0, 1000.0):
        contests = {
            "Gaussian": (
                seconds(mechanisms.gaussian, ZEROS, sensitivity=scale, rho=0.5),
                seconds(dp.m.make_gaussian(domain, dp.l2_distance(T=int), scale), ZEROS),
            ),
            "Laplace": (
                seconds(mechanisms.laplace, ZEROS, sensitivity=scale, epsilon=1),
                seconds(dp.m.make_laplace(domain, dp.l1_distance(T=int), scale), ZEROS),
            ),
        }
        for name, (ours, theirs) in contests.items():
            print(
                f"{name} at scale {scale:g}: Tierce {ours:.3f} s, OpenDP {theirs:.1f} s; "
                f"{theirs / ours:.0f} times",
                flush=True,
            )
