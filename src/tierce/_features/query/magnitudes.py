"""A noisy histogram of the magnitudes that a limit would clip, in bins that grow by root 2.

Privacy: the histogram is a `BlockSum` over public bins. A unit's own size puts it in one bin, and
its values share a weight of at most the contribution bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal

import numpy as np

from tierce._features.query.overflow import Floats
from tierce._features.truncations import SPARE_REFS, Summer
from tierce._privacy.calibration import Noise
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.plans.grouped import FULL_WEIGHT, Amount, Block, BlockSum, Groups, Sums
from tierce._relations.pruning import pruned
from tierce._relations.relation import PerUnit, Relation
from tierce._relations.scalar import TRUE, Ref, Scalar, beyond_presence, call, only_if

_MOST_ROWS = 2.0**30
_LARGEST, _SMALLEST = 2.0**66, 2.0**-30
_FEWEST_BINS, _MOST_BINS = 40, 400


@dataclass(frozen=True)
class Search:
    """A limit to find: on a unit's rows, its groups or its total of a value; or on the values."""

    KEYED_AS = "Search of value condition keys low high -subject +declared +is_fixed +clamps"
    of: Literal["rows", "groups", "total", "values"]
    value: Scalar = TRUE
    condition: Scalar = TRUE
    keys: tuple[Scalar, ...] = ()  # the groups to count, or to take a Euclidean norm over
    low: float = 0.0  # as far as public facts go
    high: float = math.inf
    description: str = field(default="", repr=False, compare=False)
    declared: float | None = None  # a contribution bound, which units may well pass
    is_fixed: bool = False  # the declared bound stays, and only its overflow is wanted
    clamps: tuple[int, ...] = ()  # the signs of the ends to which intake may have moved values

    @property
    def is_optional(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high) and not self.declared

    @property
    def is_whole(self) -> bool:
        return self.of in ("rows", "groups")

    @property
    def is_euclidean(self) -> bool:
        return bool(self.keys) and self.of != "groups"

    @property
    def purpose(self) -> str:
        return {
            "rows": "cap on a unit's rows",
            "groups": "cap on a unit's groups",
            "total": f"cap on a unit's total for {self.description}",
            "values": f"bounds for {self.description}",
        }[self.of]

    def end(self, sign: int) -> float:
        """How far from zero the values of this sign can be."""
        return self.high if sign > 0 else -self.low


@dataclass(frozen=True)
class Magnitudes:
    """By sign, the counts in the bins and, of those, the count at the public bound."""

    counts: dict[int, Floats]
    at_bound: dict[int, float]
    noise: Noise
    ends: Floats  # of the bins
    holds_integers: bool

    @property
    def tried(self) -> int:
        return sum(map(len, self.counts.values()))

    @property
    def tops(self) -> Floats:
        """The largest size in each bin."""
        return np.floor(self.ends + 1e-6) if self.holds_integers else self.ends

    @property
    def log_edges(self) -> Floats:
        """An integer stands for the sizes within a half of it, so a bin with none has no width."""
        if self.holds_integers:
            return np.log(np.append(0, self.tops) + 0.5)
        return np.log(np.append(self.ends[0] / math.sqrt(2), self.ends))

    def can_hold(self, end: float) -> Floats:
        """Whether each bin can have a value that is at most `end`."""
        return (np.diff(self.log_edges) > 0) & (np.append(0, self.tops[:-1]) < end)

    def size_at(self, place: float) -> float:
        """The end of a bin at this position, which may be fractional."""
        return float(self.ends[0] * 2 ** (place / 2))

    def combined(self, other: "Magnitudes") -> "Magnitudes":
        """The mean of two looks, weighted by precision."""
        ours, theirs = self.noise.scale**-2, other.noise.scale**-2
        part = ours / (ours + theirs)
        scale = (ours + theirs) ** -0.5 * FULL_WEIGHT
        return replace(
            self,
            counts={k: part * c + (1 - part) * other.counts[k] for k, c in self.counts.items()},
            at_bound={
                k: part * c + (1 - part) * other.at_bound[k] for k, c in self.at_bound.items()
            },
            noise=Noise(self.noise.is_laplace, scale, FULL_WEIGHT),
        )


def magnitudes(
    privacy: Summer, asked: Search, relation: Relation, cap: int, weight: Amount | None = None
) -> Callable[[Fraction], Magnitudes]:
    """Takes a look for a share of the budget. Several looks need one scan."""
    relation, value = sizes_for(asked, relation)
    signs, ends = [sign for sign in (1, -1) if asked.end(sign) > 0], _bin_ends(asked)
    bins = len(ends)
    size = call("+", call("/", call("abs", value), ends[-1].item()), 1e-300)  # log 0 is slow
    from_top = call("+", call("half octaves", size), bins)
    number = call("least", call("greatest", from_top, 1), bins)
    for sign in asked.clamps:
        is_at_bound = call("<=", asked.end(sign) * (1 - 1e-12), call("*", value, sign))
        number = call("case", is_at_bound, bins + 1, number)
    key = call("*", call("sign", value), number)
    groups = Groups((key,), [(float(sign * at),) for sign in signs for at in range(1, bins + 2)])
    block = Block(amount=weight, cap=cap if asked.of == "values" else 1)
    plan = Sums(pruned(relation, [key, weight.value if weight else key]), groups, (block,))

    def look(share: Fraction) -> Magnitudes:
        noisy = privacy.noisy_sum(BlockSum(plan), share, asked.purpose)
        table = dict(zip(signs, noisy.values.reshape(len(signs), bins + 1), strict=True))
        counts = {sign: row[:-1].copy() for sign, row in table.items()}
        at_bound = {sign: float(table[sign][-1]) for sign in asked.clamps}
        for sign, count in at_bound.items():
            counts[sign][min(int(np.searchsorted(ends, asked.end(sign))), bins - 1)] += count
        seen = Magnitudes(
            counts, at_bound, noisy.noise, ends, asked.is_whole and not asked.is_euclidean
        )
        for sign, own in counts.items():
            own[~seen.can_hold(asked.end(sign))] = 0
        return seen

    return look


def _bin_ends(asked: Search) -> Floats:
    """They are powers of root 2, or so many times a declared contribution bound."""
    top, bottom = max(asked.high, -asked.low), 1.0 if asked.is_whole else _SMALLEST
    top = top if asked.is_optional else min(top, _MOST_ROWS if asked.is_whole else _LARGEST)
    base = asked.declared or 1.0
    top = max(base * 2.0 ** math.ceil(math.log2(top / base)), 2 * (asked.declared or 0))
    bins = math.floor(2 * math.log2(top / bottom) + 1e-9) + 1
    bins = bins if asked.is_whole else min(max(bins, _FEWEST_BINS), _MOST_BINS)
    return top * 2 ** (np.arange(1 - bins, 1) / 2)


def sizes_for(asked: Search, relation: Relation) -> tuple[Relation, Scalar]:
    if asked.of == "values":
        return relation, only_if(beyond_presence(asked.condition, [asked.value]), asked.value)
    part, whole, *keys = (
        Ref(SPARE_REFS + at, kind)
        for at, kind in enumerate(["number", "number", *(key.type for key in asked.keys)])
    )
    by_group = tuple(zip(keys, asked.keys, strict=True))
    if asked.of == "groups":
        return PerUnit(PerUnit(relation, by_group), (), ((whole, "count", TRUE),)), whole
    size = only_if(asked.condition, call("abs", asked.value) if asked.of == "total" else TRUE)
    sizes = PerUnit(relation, by_group, ((part, "sum" if asked.of == "total" else "count", size),))
    if not keys:
        return sizes, part
    return PerUnit(sizes, (), ((whole, "sum", call("*", part, part)),)), call("sqrt", whole)


def units_within(
    privacy: PrivacyFilter, relation: Relation, rows: int, share: Fraction, purpose: str
) -> tuple[float, float, Noise]:
    """The noisy numbers of units with at most so many rows, and with more."""
    count = Ref(SPARE_REFS, "number")
    sizes, is_over = PerUnit(relation, (), ((count, "count", TRUE),)), call("<", rows, count)
    plan = Sums(pruned(sizes, [count]), Groups((is_over,), [(False,), (True,)]), (Block(),))
    noisy = privacy.noisy_sum(BlockSum(plan), share, purpose)
    within, over = noisy.values.ravel().tolist()
    return within, over, noisy.noise
