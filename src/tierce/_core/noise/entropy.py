"""The one place where random bytes enter.

Nothing is buffered and there is no state, so there is nothing to seed and nothing that a forked
child could share with its parent.
"""

import os

import numpy as np
from numpy.typing import NDArray


def random_bytes(count: int) -> bytes:
    return os.urandom(count)


def random_words(count: int) -> NDArray[np.uint64]:
    return np.frombuffer(random_bytes(8 * count), dtype=np.uint64)


def random_bits(count: int) -> NDArray[np.uint8]:
    return np.unpackbits(np.frombuffer(random_bytes((count + 7) // 8), np.uint8), count=count)


def below(bound: int) -> int:
    """A uniform integer in [0, bound), by rejection."""
    bits = (bound - 1).bit_length()
    while True:
        draw = int.from_bytes(random_bytes((bits + 7) // 8)) >> (-bits % 8)
        if draw < bound:
            return draw


def public_seed() -> int:
    """Fresh bits for identifiers and post-processing. Privacy holds even if they are known."""
    return int.from_bytes(random_bytes(16))
