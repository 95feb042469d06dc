"""The decorator for hot loops."""

from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike

P = ParamSpec("P")
R = TypeVar("R")
_ANY_ORDER = {"reassoc", "contract"}


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use and keep the machine code on disk. Indexes are not checked.

    Float sums may be reordered and fused, so that loops vectorise. Privacy may rest on one only
    if it is exact in any order. Pass scratch arrays in: allocating inside takes longer to compile
    than the rest of a loop.
    """
    return _with_options(function, fastmath=_ANY_ORDER)


def compiled_strictly(function: Callable[P, R]) -> Callable[P, R]:
    """As `compiled`, but floats are worked in the order written."""
    return _with_options(function)


def compiled_for(
    *arguments: Any, in_any_order: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """As `compiled_strictly`, but at once and for these types alone. So whether a loop is compiled
    or loaded, which takes up to seconds, cannot depend on the rows."""
    fastmath = _ANY_ORDER if in_any_order else False
    return partial(_with_options, signature=tuple(map(_type_of, arguments)), fastmath=fastmath)


def reads(kind: DTypeLike, axes: int = 1, *, is_contiguous: bool = True) -> Any:
    """For `compiled_for`: an array, which may be read-only."""
    return writes(kind, axes).copy(layout="C" if is_contiguous else "A", readonly=True)


def writes(kind: DTypeLike, axes: int = 1) -> Any:
    """For `compiled_for`: a contiguous array."""
    return numba.types.Array(_type_of(kind), axes, "C")


def _type_of(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return numba.types.Tuple([_type_of(each) for each in kind])
    return kind if isinstance(kind, numba.types.Type) else numba.from_dtype(np.dtype(kind))


def _with_options(
    function: Callable[P, R], signature: tuple[Any, ...] | None = None, **options: Any
) -> Callable[P, R]:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Callable[P, R], numba.njit(signature, cache=True, **options)(function))
    except RuntimeError:  # a read-only installation and home have nowhere to keep it
        return cast(Callable[P, R], numba.njit(signature, **options)(function))
