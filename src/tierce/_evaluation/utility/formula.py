"""A regression's formula, read by a small grammar. No part of it is ever run."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from tierce.errors import InputError

MAX_COEFFICIENTS = 200
_MAX_LENGTH = 5000
_MAX_CROSSED = 4
_TOKEN = re.compile(r"`[^`]+`|[\w.]+|\S")
_GRAMMAR = (
    "Write it like 'log(income) ~ age + sex * region'. It may use +, a:b, a*b, log(column) and "
    "C(column), with `backticks` round an odd name"
)


@dataclass(frozen=True)
class Factor:
    column: str
    function: str | None = None  # "log", or "C" to take numbers as categories

    def __str__(self) -> str:
        return f"{self.function}({self.column})" if self.function else self.column


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    text: str
    outcome: Factor
    terms: tuple[Term, ...]  # the intercept is the term with no factors

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys([self.outcome, *itertools.chain(*self.terms)]))

    @property
    def columns(self) -> set[str]:
        return {factor.column for factor in self.factors}

    def renamed(self, find: Callable[[str], str]) -> "Formula":
        found = {each: replace(each, column=find(each.column)) for each in self.factors}
        terms = _distinct([tuple(found[factor] for factor in term) for term in self.terms])
        if any(found[self.outcome] in term for term in terms):
            raise refusal(self.text, f"{self.outcome} is on both sides. Keep it on one")
        return Formula(self.text, found[self.outcome], terms)


def refusal(text: str, problem: str) -> InputError:
    return InputError(f"The formula {text[:200]!r} cannot be used: {problem}.")


def parse_formula(text: str) -> Formula:
    if len(text) > _MAX_LENGTH:
        raise refusal(text, f"it is over the limit of {_MAX_LENGTH:,} characters")
    sides = _split(_TOKEN.findall(text), "~")
    if len(sides) != 2:
        raise refusal(text, f"it needs one ~ after the outcome. {_GRAMMAR}")
    terms: list[Term] = [()]
    for summand in _split(sides[1], "+"):
        if summand != ["1"]:
            crossed = [
                tuple(_factor(tokens, text) for tokens in _split(part, ":"))
                for part in _split(summand, "*")
            ]
            if sum(map(len, crossed)) > _MAX_CROSSED:
                raise refusal(text, f"a term may cross at most {_MAX_CROSSED} columns")
            for size in range(1, len(crossed) + 1):
                terms += (sum(parts, ()) for parts in itertools.combinations(crossed, size))
    return Formula(text, _factor(sides[0], text), _distinct(terms))


def _split(tokens: list[str], separator: str) -> list[list[str]]:
    cuts = [-1, *(place for place, token in enumerate(tokens) if token == separator), len(tokens)]
    return [tokens[start + 1 : end] for start, end in itertools.pairwise(cuts)]


def _factor(tokens: list[str], text: str) -> Factor:
    match tokens:
        case [name] if _is_name(name):
            return Factor(name.strip("`"))
        case ["log" | "np.log" | "C" as function, "(", name, ")"] if _is_name(name):
            return Factor(name.strip("`"), function.removeprefix("np."))
    problem = f"{' '.join(tokens)[:80]!r} is not understood" if tokens else "a term is missing"
    raise refusal(text, f"{problem}. {_GRAMMAR}")


def _is_name(token: str) -> bool:
    return re.fullmatch(r"`.+`|(?!\d+$)[\w.]+", token, re.DOTALL) is not None


def _distinct(terms: list[Term]) -> tuple[Term, ...]:
    """Each term once, whatever the order of its factors, and the simplest first."""
    first: dict[frozenset[Factor], Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return tuple(sorted(first.values(), key=len))
