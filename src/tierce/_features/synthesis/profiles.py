"""One-way marginals on a fine grid. A denoised one is called a column's *profile*."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np

from tierce._features.synthesis import grids, heaps
from tierce._features.synthesis.estimates import estimated
from tierce._features.synthesis.inference import Floats
from tierce._features.synthesis.looks import Look
from tierce._features.synthesis.rounding import find_rounding
from tierce._features.synthesis.shares import count_variance, split
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.plans.histogram import Axis, Histogram
from tierce._rules.rulebook import Rulebook
from tierce._schema.columns import Column, Ordered, code_count

_ROUGH_SHARE = Fraction(2, 5)
_MAX_ZOOMS = 4
_FINE_CELLS = 64
_FAINT = 3.5  # standard deviations of a count


@dataclass
class Profile:
    """Cell i is the codes from `starts[i]` up to the next start. Missing is the last cell."""

    name: str
    column: Column
    starts: grids.Starts
    noisy: Floats
    noise: Floats  # the variance of each noisy count
    counts: Floats  # denoised
    spread: Floats  # the variance of each denoised count
    looks: list[Look] = field(default_factory=list)  # the measurements behind `noisy`
    rounding: grids.Rounding = field(default_factory=dict)

    @property
    def value_cells(self) -> slice:
        return slice(len(self.starts) - bool(self.column.nullable))

    @cached_property
    def axis(self) -> Axis:
        return Axis(self.name, self.starts)

    @property
    def widths(self) -> grids.Starts:
        return np.diff(self.starts, append=code_count(self.column))

    @property
    def uncertainty(self) -> Floats:
        """The posterior variance, floored since the denoiser's prior can make it too small."""
        return np.maximum(self.spread, self.noise / 10)

    def scale_to(self, rows: float) -> None:
        """Make the counts add up to `rows`, moving each in proportion to its variance."""
        variance = self.spread + 1e-9
        counts = np.maximum(
            self.counts + (rows - self.counts.sum()) * variance / variance.sum(), self.counts / 10
        )
        self.counts = counts * (rows / counts.sum())


def measure_profiles(
    privacy: PrivacyFilter,
    rulebook: Rulebook,
    rows: float,
    share: Fraction,
    wanted: Mapping[str, float],
) -> list[Profile]:
    """Measure each wanted column on a coarse grid, then on a finer one where the rows are."""
    measurer = OneWayMeasurer(privacy, rows, share, wanted)
    return measurer.closer(measurer.rough(rulebook.cuts, share * _ROUGH_SHARE), measurer.left)


class OneWayMeasurer:
    """Measurements of some columns, which share out `share` by how much each is wanted."""

    def __init__(
        self, privacy: PrivacyFilter, rows: float, share: Fraction, wanted: Mapping[str, float]
    ) -> None:
        self._privacy, self._rows, self._wanted = privacy, rows, wanted
        self._sigma = count_variance(privacy, share / len(wanted)) ** 0.5
        self._kept = privacy.unspent - share
        self._heaps: dict[str, dict[int, float]] = defaultdict(dict)  # rows, by code
        self._roundings: dict[str, grids.Rounding] = defaultdict(dict)

    @property
    def left(self) -> Fraction:
        return self._privacy.unspent - self._kept

    def rough(self, cuts: Callable[[str], list[int]], share: Fraction) -> list[Profile]:
        """On a public grid, and then a search for heaps and round values."""
        columns = {name: self._privacy.schema.columns[name] for name in self._wanted}
        cells = int(np.clip(1.5 * self._rows / self._sigma, 16, 128))
        starts = [
            grids.first_grid(column, cuts(name), cells)
            if isinstance(column, Ordered)
            else np.arange(column.size)
            for name, column in columns.items()
        ]
        parts = self._split(share, [min(len(grid), 32) ** 0.5 for grid in starts])
        whole = self.left + share
        profiles = [
            self._measured(name, grid, part)
            for name, grid, part in zip(columns, starts, parts, strict=True)
        ]
        return [
            self._searched(profile, profile.column, min(whole * part / share, self.left))
            if isinstance(profile.column, Ordered)
            else profile
            for profile, part in zip(profiles, parts, strict=True)
        ]

    def closer(
        self,
        profiles: list[Profile],
        share: Fraction,
        more_cuts: Callable[[Profile], grids.Starts] = lambda profile: profile.starts[:0],
    ) -> list[Profile]:
        target = max(self._rows / _FINE_CELLS, 5 * self._sigma)
        starts = [np.union1d(self._finer(each, target), more_cuts(each)) for each in profiles]
        needs = [
            _cells_in_play(profile, grid, self._sigma)
            for profile, grid in zip(profiles, starts, strict=True)
        ]
        return [
            self._measured(profile.name, _joined(profile, grid), part, profile.looks)
            for profile, grid, part in zip(profiles, starts, self._split(share, needs), strict=True)
        ]

    def _searched(self, profile: Profile, column: Ordered, own: Fraction) -> Profile:
        """`own` is about the column's share. One that loose bounds leave crowded gets more."""
        privacy, name, rows = self._privacy, profile.name, self._rows
        if column.step:
            self._roundings[name] = {column.stride: 1.0}
        cells = profile.value_cells
        self._heaps[name] = heaps.find_heaps(
            privacy, name, profile.starts[cells], profile.counts[cells], rows, own
        )
        for _ in range(_MAX_ZOOMS):
            counts = self._without_heaps(profile)
            if not _is_crowded(profile, column, counts, rows):
                break
            part = self.left / (4 * len(self._wanted))
            finer = self._finer(
                profile, max(counts.max() / 16, 4 * count_variance(privacy, part) ** 0.5)
            )
            profile = self._measured(name, finer, part, profile.looks)
        if not column.step:
            starts, counts = profile.starts[profile.value_cells], self._without_heaps(profile)
            is_alone = profile.widths[profile.value_cells] == 1
            tall = starts[is_alone & (counts > counts.sum() / 8)]
            counts[np.searchsorted(starts, tall)] = 0
            self._roundings[name] = find_rounding(
                privacy, name, starts, counts, [*self._heaps[name], *tall], min(own, self.left)
            )
        return profile

    def _without_heaps(self, profile: Profile) -> Floats:
        """The value cells' counts, less the heaps that the search found."""
        found, starts = self._heaps[profile.name], profile.starts[profile.value_cells]
        cells = np.searchsorted(starts, list(found), side="right") - 1
        heaped = np.bincount(cells, list(found.values()), len(starts))
        return np.maximum(profile.counts[profile.value_cells] - heaped, 0)

    def _finer(self, profile: Profile, target: float) -> grids.Starts:
        column, cells = profile.column, profile.value_cells
        starts, counts = profile.starts[cells], self._without_heaps(profile)
        if not isinstance(column, Ordered):
            return starts
        finer = grids.refined(column, starts, counts, target, self._roundings[profile.name])
        alone = [
            *self._heaps[profile.name],
            *heaps.usual_codes(column, starts, counts, profile.noise[cells]),
        ]
        return grids.with_cuts(column, finer, [*alone, *(code + column.stride for code in alone)])

    def _measured(
        self, name: str, starts: grids.Starts, share: Fraction, earlier: Sequence[Look] = ()
    ) -> Profile:
        column, rounding = self._privacy.schema.columns[name], self._roundings[name]
        if column.nullable:
            starts = np.append(starts, column.size)
        plan = Histogram((Axis(name, starts),))
        answer = self._privacy.noisy_sum(plan, share, "one column's distribution")
        sigma = max(answer.variance, 1e-4) ** 0.5
        looks = [*earlier, Look(starts, answer.values, sigma, self._privacy.is_pure)]
        return Profile(name, column, *estimated(column, looks, rounding), looks, rounding)

    def _split(self, share: Fraction, needs: list[float]) -> list[Fraction]:
        weighted = [w * need for w, need in zip(self._wanted.values(), needs, strict=True)]
        return split(self._privacy, share, weighted)


def _is_crowded(profile: Profile, column: Ordered, counts: Floats, rows: float) -> bool:
    """Whether loose bounds left in one wide cell much of the column, or most of it but heaps."""
    widths, noise = profile.widths[profile.value_cells], profile.noise[profile.value_cells]
    much = np.clip(0.6 * counts[widths > 1].sum(), rows / 20, rows / 3)
    heavy = counts > np.maximum(much, 8 * np.sqrt(noise))
    return bool((heavy & (widths > 16 * column.stride)).any())


def _joined(profile: Profile, finer: grids.Starts) -> grids.Starts:
    """Without the starts that part cells too faint to see. Their rows show better in one cell."""
    if not isinstance(profile.column, Ordered):
        return finer
    cells, faint = profile.value_cells, _FAINT * np.sqrt(profile.noise.mean())
    starts = profile.starts[cells]
    is_split = np.diff(np.searchsorted(finer, starts), append=len(finer)) > 1
    dropped = grids.needless(starts, profile.widths[cells], profile.counts[cells], faint)
    # Among values that are clear one by one, a faint one is worth its own count.
    is_alone = profile.widths[cells] == 1
    clear = starts[is_alone & (profile.counts[cells] > faint)]
    if len(clear):
        dropped &= ~(is_alone & (starts >= clear[0]) & (starts <= clear[-1]))
    return np.setdiff1d(finer, starts[dropped & ~is_split & ~np.roll(is_split, 1)])


def _cells_in_play(profile: Profile, finer: grids.Starts, sigma: float) -> float:
    """About how many cells hold enough rows for less noise to help them."""
    parents = np.searchsorted(profile.starts, finer, side="right") - 1
    children = np.maximum(np.bincount(parents, minlength=len(profile.starts)) / 2, 1)
    return float(np.minimum(children, profile.counts / sigma).sum()) + 0.1
