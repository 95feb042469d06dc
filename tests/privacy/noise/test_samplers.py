import math
from collections import Counter
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import stats

from tierce._privacy.noise import bulk, entropy, primitives, scalar, wide

from helpers.small_tables import fit_p_value

SCALES = [Fraction(2, 3), Fraction(3), Fraction(407, 10)]


def laplace_shape(scale):
    return bulk.Shape(1 / scale, Fraction(0))


def gaussian_shape(sigma):
    return bulk.Shape(Fraction(0), 1 / (2 * sigma**2))


def laplace_weight(scale):
    return lambda k: np.exp(-abs(k) / float(scale))


def gaussian_weight(sigma):
    return lambda k: np.exp(-(k**2) / (2 * float(sigma) ** 2))


SAMPLERS = {
    "scalar laplace": (lambda s: [scalar.laplace(s) for _ in range(20_000)], laplace_weight),
    "scalar gaussian": (lambda s: [scalar.gaussian(s * s) for _ in range(20_000)], gaussian_weight),
    "bulk laplace": (lambda s: bulk.draw(laplace_shape(s), 400_000), laplace_weight),
    "bulk gaussian": (lambda s: bulk.draw(gaussian_shape(s), 400_000), gaussian_weight),
}


@pytest.mark.parametrize("scale", SCALES, ids=str)
@pytest.mark.parametrize("name", SAMPLERS)
def test_draws_fit_the_exact_probabilities_and_no_other_scale(name, scale):
    sample, weight = SAMPLERS[name]
    draws, reach = sample(scale), int(60 * scale)
    assert fit_p_value(draws, weight(scale), reach) > 1e-3
    for wrong in (0.9, 1.1):
        assert fit_p_value(draws, weight(scale * wrong), reach) < 1e-6


@pytest.mark.parametrize(
    ("shape", "weight"), [(laplace_shape, laplace_weight), (gaussian_shape, gaussian_weight)]
)
def test_draws_that_the_first_word_cannot_settle_are_still_exact(shape, weight, monkeypatch):
    # With 3-bit words, most draws fall between bounds or past the table.
    monkeypatch.setattr(bulk, "WORD_BITS", 3)
    draws = bulk.draw(shape(Fraction(2)), 8000)
    assert fit_p_value(draws, weight(2), 100) > 1e-3
    assert fit_p_value(draws, weight(2.3), 100) < 1e-6


@pytest.mark.parametrize(
    ("shape", "weight", "scale"),
    [(laplace_shape, laplace_weight, 8), (gaussian_shape, gaussian_weight, 10)],
)
@pytest.mark.parametrize("rarely", [2, 256])
def test_wide_draws_are_exact_though_their_steps_are_coarse(
    shape, weight, scale, rarely, monkeypatch
):
    # With 2, the coin is tossed for most pairs. With 256, for none: every x may be too large.
    monkeypatch.setattr(wide, "RARELY", rarely)
    draws = wide.draw(shape(Fraction(scale)), 25_000, bits=2)
    assert fit_p_value(draws, weight(scale), 60 * scale) > 1e-3
    assert fit_p_value(draws, weight(1.1 * scale), 60 * scale) < 1e-6

    def if_all_were_kept(k):
        return weight(scale)(abs(k) // 4 * 4)

    assert fit_p_value(draws, if_all_were_kept, 60 * scale) < 1e-6


@pytest.mark.parametrize("scale", [Fraction(10**5, 3), Fraction(2**45 + 1, 7)], ids=str)
@pytest.mark.parametrize("name", ["laplace", "norm"])
def test_many_values_get_wide_noise_without_a_draw_for_each(name, scale, monkeypatch):
    monkeypatch.setattr(scalar, "laplace", None)
    zeros = np.zeros(20_000, np.int64)
    if name == "laplace":
        draws = primitives.laplace(zeros, 1, 1 / scale)
    else:
        draws = primitives.gaussian(zeros, 1, 1 / (2 * scale**2))
    assert stats.kstest(draws / float(scale), name).pvalue > 1e-3
    assert stats.kstest(draws / float(1.1 * scale), name).pvalue < 1e-6
    assert stats.chisquare(np.bincount(draws % 64)).pvalue > 1e-3
    for bit in range(int(math.log2(scale)) - 5):
        assert np.mean(abs(draws) >> bit & 1) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("bits", [1, 20, wide.MOST_BITS])
@pytest.mark.parametrize("make", [laplace_shape, gaussian_shape])
def test_a_usual_wide_draw_is_rarely_refused_whatever_its_remainder(make, bits):
    step = 1 << bits
    shape = make(Fraction(1001 * step, 3))
    most = wide._most_usual(bulk.Shape(shape.linear * step, shape.square * step**2))
    r = step - 1
    assert most > 0
    assert shape.linear * r + shape.square * r * (2 * most * step + r) <= Fraction(1, wide.RARELY)


def test_one_byte_in_256_sends_a_wide_draw_to_its_exact_chance(monkeypatch):
    shape, asked = bulk.Shape(Fraction(1, 10**4), Fraction(1, 10**6)), []
    monkeypatch.setattr(bulk, "draw", lambda *_: np.full(256, 5))
    monkeypatch.setattr(entropy, "random_words", lambda count: np.full(count, 3, np.uint64))
    monkeypatch.setattr(entropy, "random_bytes", lambda count: bytes(range(count)))
    monkeypatch.setattr(wide, "_after_coin", asked.append)  # it refuses them
    assert abs(wide._kept(shape, 256, bits=2)).tolist() == [23] * 255
    assert asked == [shape.linear * (23 - 20) + shape.square * (23**2 - 20**2)]


def test_the_coins_after_the_first_give_a_wide_draws_exact_chance(monkeypatch):
    monkeypatch.setattr(wide, "RARELY", 1)
    kept = sum(wide._after_coin(Fraction(4, 5)) for _ in range(5000))
    assert stats.binomtest(kept, 5000, math.exp(-0.8)).pvalue > 1e-3
    assert stats.binomtest(kept, 5000, math.exp(-0.9)).pvalue < 1e-3


def test_the_tail_is_not_cut_off(monkeypatch):
    words = iter([b"\xff" * 8] * 3 + [b"\x80" * 8] * 9)
    monkeypatch.setattr(entropy, "random_bytes", lambda count: next(words)[:count])
    (draw,) = bulk.draw(laplace_shape(Fraction(1)), 1)
    assert abs(abs(draw) - 193 * math.log(2)) < 2


@pytest.mark.parametrize("bits", [64, 128])
@pytest.mark.parametrize(
    "shape",
    [make(s) for make in (laplace_shape, gaussian_shape) for s in (Fraction(1, 50), *SCALES)],
)
def test_cdf_bounds_enclose_the_true_cdf_tightly(shape, bits):
    lower, upper = bulk.cdf_bounds(shape, bits)
    with mpmath.workdps(120):
        linear, square = (mpmath.mpf(x.numerator) / x.denominator for x in vars(shape).values())
        weights = [
            (2 if k else 1) * mpmath.exp(-linear * k - square * k * k)
            for k in range(3 * len(lower) + 5)
        ]
        total, mass = mpmath.fsum(weights), 0
        for low, high, weight in zip(lower, upper, weights, strict=False):
            mass += weight
            assert low <= mass / total * 2**bits <= high <= low + 3


@pytest.mark.parametrize("name", ["laplace", "gaussian"])
def test_bulk_noise_agrees_with_opendp(name):
    import opendp.prelude as dp

    dp.enable_features("contrib")
    domain, zeros = dp.vector_domain(dp.atom_domain(T=int)), np.zeros(30_000, np.int64)
    if name == "laplace":
        theirs = dp.m.make_laplace(domain, dp.l1_distance(T=int), 5.0)
        ours, wrong = (primitives.laplace(zeros, 1, Fraction(1, s)) for s in (5, 6))
    else:
        theirs = dp.m.make_gaussian(domain, dp.l2_distance(T=int), 5.0)
        ours, wrong = (primitives.gaussian(zeros, 1, Fraction(1, 2 * s * s)) for s in (5, 6))
    reference = np.abs(theirs(zeros.tolist()))
    # OpenDP cannot be seeded, so the bar is set where chance will never reach it.
    assert stats.ks_2samp(np.abs(ours), reference).pvalue > 1e-9
    assert stats.ks_2samp(np.abs(wrong), reference).pvalue < 1e-12


def test_bernoulli_exp_has_its_probability():
    for top, bottom in [(0, 1), (1, 3), (1, 1), (7, 3)]:
        hits = sum(scalar.bernoulli_exp(top, bottom) for _ in range(10_000))
        assert stats.binomtest(hits, 10_000, math.exp(-top / bottom)).pvalue > 1e-3
        assert stats.binomtest(hits, 10_000, 0.8 * math.exp(-top / bottom)).pvalue < 1e-6


@pytest.mark.parametrize("offset", [0, 2**60, -(10**30)])
def test_selection_has_exact_frequencies_wherever_the_scores_lie(offset):
    scores = np.array([offset + s for s in (0, 2, 3, 6)], dtype=object)
    picks = Counter(primitives.exponential(scores, 2, Fraction(1)) for _ in range(10_000))
    counts = [picks[index] for index in range(4)]

    def p_value(rate):
        weights = np.exp(rate * np.array([0, 2, 3, 6]))
        return stats.chisquare(counts, 10_000 * weights / weights.sum()).pvalue

    assert p_value(0.25) > 1e-3
    assert p_value(0.25 * 1.3) < 1e-6
