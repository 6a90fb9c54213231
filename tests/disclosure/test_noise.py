from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from gcmpc.disclosure import noise
from gcmpc.kernel.randomness import Prg

SCALES = [Fraction(1, 3), Fraction(1), Fraction(20, 7), Fraction(50)]


@pytest.mark.parametrize("scale", SCALES)
def test_draws_have_the_discrete_laplace_distribution(scale):
    draws, law = noise.laplace(Prg(bytes(16)), scale, 100_000), stats.dlaplace(float(1 / scale))
    edge = int(law.ppf(0.9995))
    seen = np.bincount(draws.clip(-edge, edge) + edge)
    expected = np.diff([0, *law.cdf(np.arange(-edge, edge)), 1]) * len(draws)
    assert stats.chisquare(seen, expected).pvalue > 0.001


def test_the_largest_scale_leaves_no_gaps_and_does_not_overflow():
    draws = noise.laplace(Prg(bytes(16)), Fraction(noise.MAX_SCALE), 20_000)
    assert stats.kstest(draws / noise.MAX_SCALE, stats.laplace.cdf).pvalue > 0.001
    assert stats.chisquare(np.bincount(draws % 64)).pvalue > 0.001


@pytest.mark.parametrize("scale", SCALES)
def test_tails_and_margins_are_those_of_a_convolution(scale):
    one = stats.dlaplace(float(1 / scale)).pmf(np.arange(-2000, 2001))
    for draws, chances in (1, one), (2, np.convolve(one, one, "same")):
        beyond = np.cumsum(chances[::-1])[::-1][2000:]
        for least in (1, 2, 9, 30):
            assert noise.tail(scale, draws, least) == pytest.approx(beyond[least], 1e-6)
        assert noise.rarely_reached(scale, draws, 1e-6) == np.argmax(beyond <= 1e-6)
        release = noise.Release(Decimal(scale.denominator), (scale.numerator,), 1, draws, 0)
        assert release.margin(0) == np.argmax(2 * beyond[1:] <= 0.05)
