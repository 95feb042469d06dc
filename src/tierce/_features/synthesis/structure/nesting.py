"""Codes that are nested in other codes, as counties are in states."""

import itertools
from dataclasses import replace

import numpy as np

from tierce._features.presence import is_significant
from tierce._features.synthesis.inference import Floats, Indexes, sums
from tierce._features.synthesis.profiles import Profile
from tierce._features.synthesis.shares import fraction
from tierce._features.synthesis.structure.parents import by_spelling, chances
from tierce._features.synthesis.structure.search import Search
from tierce._privacy.filter import public_generator
from tierce._privacy.plans.histogram import Candidate, Histogram
from tierce._relations.expression import Lookup
from tierce._rules.arithmetic import code_of, either, equals, is_null
from tierce._rules.rulebook import Rulebook
from tierce._schema.columns import OTHER, Category, Parent
from tierce.errors import InputError

_MOST_CODES, _MOST_CELLS, _MOST_CELLS_IN_ALL, _MOST_PAIRS = 20_000, 1 << 20, 1 << 22, 400
_MOST_FAILURES = 2
_LEAST_CODES = 6  # the method's own marginals show how fewer are nested
_LEAST_EVIDENCE = (
    4  # rows that would stray by chance, over the count that stands clear of the noise
)
_NEARLY_NESTED = 0.8  # of a nested pair's distance from independence
_SPELT = 0.9  # of the rows, for the spelling of codes to be tried first
_SURE, _FEW_UNSURE = 0.9, 0.003
_CLOSER_LOOK = 0.1  # of what is left

Pair = tuple[Profile, Profile]  # a child, and its parent


def find_nested(search: Search, profiles: dict[str, Profile], free: list[str]) -> None:
    """Among the `free` categories. A child's profile is replaced by a better one."""
    pairs, failures = _possible(search, [profiles[name] for name in free]), 0
    while pairs and failures < _MOST_FAILURES and search.can_guess:
        # This option scores about as much as noise could give another.
        penalty = round(_rows(pairs[0][0]) - search.clear(is_guess=True))
        nothing = Candidate(Histogram(()), np.zeros(1, np.int64), 1, penalty)
        place = search.choose([nothing, *map(_candidate, pairs)], "two columns that may be nested")
        if not place:
            return
        child, parent = pairs.pop(place - 1)
        if better := _nest(search, child, parent):
            profiles[child.name] = better
            search.findings.append(f"that each {child.name} lies in one {parent.name}")
            pairs = [
                (c, p) for c, p in pairs if c.name not in {*search.parents} | _above(search, p.name)
            ]
        else:
            failures += 1


def _possible(search: Search, profiles: list[Profile]) -> list[Pair]:
    """Those that the profiles allow, the longest lists of codes first."""
    enough = _LEAST_EVIDENCE * search.clear(is_guess=True)
    varied = [each for each in profiles if _rows(each) * _variety(each) > enough]
    pairs = [
        (child, parent)
        for child, parent in itertools.permutations(varied, 2)
        if parent.column.size <= child.column.size <= _MOST_CODES
        and (child.column.size >= _LEAST_CODES or _may_be_respelt(child, parent))
        and len(child.counts) * len(parent.counts) <= _MOST_CELLS
        and _named(child).sum() * _variety(parent) > enough
        and _named(child).max()
        < _named(parent).max() + 0.02 * _rows(child) + 4 * _sigma(child, parent)
    ]
    pairs.sort(key=lambda pair: (-pair[0].column.size, -pair[1].column.size))
    cells = np.cumsum([len(child.counts) * len(parent.counts) for child, parent in pairs])
    return pairs[: min(int((cells <= _MOST_CELLS_IN_ALL).sum()), _MOST_PAIRS)]


def _may_be_respelt(child: Profile, parent: Profile) -> bool:
    """Whether the two could be one column in two spellings, as with F and Female."""
    if child.column.size != parent.column.size:
        return False
    own, other = (np.sort(each.counts[each.value_cells]) for each in (child, parent))
    return bool(np.abs(own - other).max() < 0.01 * _rows(child) + 3 * _sigma(child, parent))


def _candidate(pair: Pair) -> Candidate:
    """Its score is the L1 distance from independence, less most of what nesting would give.
    Blank and unnamed codes are estimated at zero, so they add their rows whatever their parents."""
    child, parent = pair
    named = np.pad(_named(child), (0, bool(child.column.nullable)))
    independent = np.outer(named, parent.counts / _rows(parent))
    # Rounding the running total keeps the many small cells from all becoming zero.
    estimate = np.diff(np.rint(np.cumsum(independent)), prepend=0).astype(np.int64)
    penalty = _NEARLY_NESTED * 2 * named.sum() * _variety(parent) + _rows(child) - named.sum()
    return Candidate(_table(child, parent), estimate, 1, round(penalty))


def _nest(search: Search, child: Profile, parent: Profile) -> Profile | None:
    assert isinstance(child.column, Category) and isinstance(parent.column, Category)
    codes, parents = child.column.codes, parent.column.codes
    spelt, rows = by_spelling(codes, parents), _named(child)
    if rows[[each is not None for each in spelt]].sum() > _SPELT * rows.sum():
        rest = parents.index(OTHER) if OTHER in parents else int(_named(parent).argmax())
        places = np.array([rest if each is None else each for each in spelt])
        if _holds(search, child, parent, places, np.ones(len(codes))):
            return child
    if not (found := _measured(search, child, parent)):
        return None
    posterior, noisy, noise = found
    # Codes whose parent is anyone's guess are shared out, so that each parent gets its due.
    drawn = (posterior.cumsum(1)[:, :-1] < public_generator().random((len(codes), 1))).sum(1)
    places = np.where(posterior.max(1) > 0.5, posterior.argmax(1), drawn)
    sureness = posterior[np.arange(len(codes)), places]
    if not _holds(search, child, parent, places, sureness):
        return None
    return _improved(child, places, sureness, noisy[np.arange(len(codes)), places], noise)


def _measured(
    search: Search, child: Profile, parent: Profile
) -> tuple[Floats, Floats, float] | None:
    """Each code's chances of each parent, and the noisy table with its variance. None if some code
    clearly has two parents."""
    assert isinstance(child.column, Category)
    size, parents, rows = child.column.size, parent.column.size, _named(child)
    shares = (parent.counts[:parents] / parent.counts[:parents].sum() + 1 / parents) / 2
    closer = fraction(float(search.privacy.unspent) * _CLOSER_LOOK)
    total, precision = np.zeros((size, len(parent.counts))), 0.0
    for share in (search.share(is_guess=True), 2 * search.share(), closer):
        answer = search.privacy.noisy_sum(_table(child, parent), share, "which codes lie in which")
        precision += (weight := 1 / max(answer.variance, 0.1))
        total += weight * answer.values[:size]
        noisy, blank = np.split(total / precision, [parents], axis=1)
        strays = np.hstack([np.sort(noisy, axis=1)[:, :-1], blank])[rows > 0].max(initial=0)
        if is_significant(strays, 1 / precision, search.privacy.is_pure, noisy.size):
            return None
        posterior = chances(
            child.column.codes, noisy, 1 / precision, rows, child.uncertainty[:size], shares
        )
        if rows @ (1 - posterior.max(1)) < _FEW_UNSURE * rows.sum() or not search.can_guess:
            break
    return posterior, noisy, 1 / precision


def _holds(
    search: Search, child: Profile, parent: Profile, places: Indexes, sureness: Floats
) -> bool:
    """Whether the codes whose parents are sure have no rows elsewhere. If so, it is recorded."""
    assert isinstance(child.column, Category) and isinstance(parent.column, Category)
    rows, name = _named(child), child.name
    is_sure = (sureness > _SURE) & (rows > 0)
    if rows @ is_sure * _variety(parent) < _LEAST_EVIDENCE * search.clear():
        return False
    tested = Lookup(name, tuple(np.where(is_sure, places, -1).tolist()))
    is_untested = either(is_null(tested), 1, equals(tested, -1))
    is_inside = either(equals(tested, code_of(parent.name, parent.column)), 1, is_untested)
    strays = search.count(is_inside, 2, "whether two columns agree")[0]
    if strays > search.clear() + 2 * rows @ (is_sure * (1 - sureness)):
        return False
    pairs = zip(child.column.codes, places, strict=True)
    codes = {code: parent.column.codes[place] for code, place in pairs if code != OTHER}
    found = Parent(column=parent.name, codes=codes)
    column = search.schema.columns[name].model_copy(update={"parent": found})
    try:
        schema = Rulebook(search.schema.with_columns(search.schema.columns | {name: column})).schema
    except InputError:  # the rows are at odds with the rules
        return False
    search.schema, search.parents[name] = schema, found
    return True


def _improved(
    child: Profile, places: Indexes, sureness: Floats, noisy: Floats, noise: float
) -> Profile:
    """The table is a second look at each code's count. Within a parent, codes that may belong to
    another then give way to those that surely belong."""
    size, is_named = len(places), _named(child) > 0
    counts, spread = child.counts.copy(), child.spread.copy()
    gain = np.where(is_named, spread[:size] / (spread[:size] + noise), 0)
    updated = np.maximum(counts[:size] + gain * (noisy - counts[:size]), counts[:size] / 10)
    trusted = updated * sureness**2 * is_named + 1e-9
    scales = sums(places, updated * is_named) / np.maximum(sums(places, trusted), 1e-9)
    counts[:size] = np.where(is_named, trusted * scales[places] + 1e-6, updated)
    spread[:size] *= 1 - gain
    return replace(child, counts=counts, spread=spread)


def _above(search: Search, name: str) -> set[str]:
    """The column and its ancestors."""
    parent = search.parents.get(name)
    return {name} | (_above(search, parent.column) if parent else set())


def _table(child: Profile, parent: Profile) -> Histogram:
    return Histogram((child.axis, parent.axis))


def _named(profile: Profile) -> Floats:
    """The count of each value, but none for the one that stands for many."""
    assert isinstance(profile.column, Category)
    return np.where(np.array(profile.column.codes) == OTHER, 0, profile.counts[profile.value_cells])


def _rows(profile: Profile) -> float:
    return float(profile.counts.sum())


def _variety(profile: Profile) -> float:
    """The chance that two rows differ."""
    return 1 - float(profile.counts @ profile.counts) / _rows(profile) ** 2


def _sigma(*profiles: Profile) -> float:
    return float(np.sqrt(sum(each.noise.max() for each in profiles)))
