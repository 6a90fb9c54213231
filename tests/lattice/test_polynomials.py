from math import comb

import flint
import numpy as np
import pytest

from gcmpc.kernel.randomness import Randomness
from gcmpc.lattice import polynomials as ring
from gcmpc.lattice.layout import DEGREES, DEVIATIONS, Layout

RANDOM, TOP = Randomness(), ring.LIMB_MASK


def integers(wide):
    return sum(limb.astype(object) << 26 * at for at, limb in enumerate(wide))


def by_flint(smalls, wides):
    """One sum of products, from (terms, N) and (limbs, terms, N)."""
    degree, pairs = smalls.shape[1], zip(smalls.tolist(), integers(wides).tolist(), strict=True)
    total = sum(flint.fmpz_poly(x) * flint.fmpz_poly(y) for x, y in pairs)
    return [int(total[i] - total[i + degree]) % (1 << 26 * len(wides)) for i in range(degree)]


@pytest.mark.parametrize(("limbs", "degree"), list(enumerate(DEGREES, 1)))
@pytest.mark.parametrize("peak", [1, 15, 65_535, 2**41 - 1])
@pytest.mark.parametrize("is_worst", [False, True])
def test_sums_of_products_are_exact(limbs, degree, peak, is_worst, monkeypatch):
    rng, errors, inverse = np.random.default_rng(peak), [], ring.from_spectrum
    terms = 129 if peak == limbs == 1 else 33
    smalls, wides = np.full((terms, degree), peak), np.full((limbs, terms, degree), TOP)
    if not is_worst:
        smalls, wides = (
            rng.integers(-peak, peak + 1, smalls.shape),
            rng.integers(0, TOP, wides.shape),
        )

    def spy(spectra):
        values = inverse(spectra)
        errors.append(np.abs(values - np.rint(values)).max())
        return values

    monkeypatch.setattr(ring, "from_spectrum", spy)
    total = ring.Factors(wides[:, None], peak).dot(lambda run: smalls[run, None])
    assert integers(total[:, 0, 0]).tolist() == by_flint(smalls, wides)
    assert max(errors) < 1 / 64


def test_last_coefficients_are_those_of_the_product():
    secret, wide = ring.ternary(RANDOM, 1, 4096), ring.uniform(bytes(16), range(1), 3, 4096)
    last = ring.carry(ring.last_coefficients(secret, wide))
    assert integers(last)[0, 0] == by_flint(secret, wide)[-1]


@pytest.mark.parametrize("place", [0, 13, 26, 40, 77])
def test_values_go_in_and_out_at_any_place(place):
    values, wide = RANDOM.array((50,)), np.zeros((4, 50), np.int64)
    ring.add_at(wide, values, place)
    assert (integers(wide) == (values.astype(object) << place) % 2**104).all()
    assert (ring.bits_from(wide, place) == values.astype(object) % 2 ** (104 - place)).all()


def assert_drawn_from(samples, chances):
    """By chi-squared, with a false alarm in a billion runs."""
    expected = {value: chance * samples.size for value, chance in chances.items()}
    terms = [((samples == v).sum() - e) ** 2 / e for v, e in expected.items() if e > 50]
    assert np.isin(samples, list(chances)).all()
    assert sum(terms) < len(terms) + 10 * np.sqrt(len(terms)) + 42


def test_the_noise_is_binomial_and_no_narrower_than_the_guidelines_ask():
    noise = ring.noise(RANDOM, (256, 1024))
    assert_drawn_from(noise, {heads - 22: comb(43, heads) / 2**43 for heads in range(44)})
    assert noise.std() > 3.19
    assert len(np.unique(noise, axis=0)) == 256


def test_secrets_are_uniform_ternary_units():
    secrets = ring.ternary(RANDOM, 256, 1024)
    assert_drawn_from(secrets, dict.fromkeys([-1, 0, 1], 1 / 3))
    assert (secrets.sum(axis=1) % 2 == 1).all()
    assert len(np.unique(secrets, axis=0)) == 256


def test_public_polynomials_differ_and_fill_the_modulus():
    whole = ring.uniform(bytes(16), range(6), 2, 2048)
    assert np.array_equal(whole[:, 4:], ring.uniform(bytes(16), range(4, 6), 2, 2048))
    assert len(np.unique(integers(whole))) == 6 * 2048
    assert abs(whole.mean() / 2**25 - 1) < 0.03


def test_every_layout_keeps_to_the_guidelines():
    allowed = {1024: 26, 2048: 53, 4096: 106}
    for bits, rows in np.ndindex(64, 9):
        layout = Layout.fitting(bits + 1, 10**rows)
        assert 26 * layout.limbs <= allowed[layout.degree]
    assert Layout.fitting(64, 2**80) is None
    assert 2**45 * 4 * np.exp(-(DEVIATIONS**2) / 2) < 2**-40


def test_a_row_of_a_million_costs_46_bits():
    layout = Layout.fitting(32, 1_000_000)
    assert (layout.degree, 52 - layout.cut) == (2048, 46)


def test_no_two_draws_are_alike():
    assert not np.array_equal(*(ring.noise(RANDOM, (2, 1024)) for _ in range(2)))
