import numpy as np
import pytest
from scipy.special import expit, softmax

from gcmpc import Fixed
from gcmpc.mpc.dealer import Dealt
from gcmpc.sharing import coarse
from tests.sharing.support import PAIR, all_distinct, compute, looks_uniform, spy

numbers = np.random.default_rng(0)
LINE = np.concatenate([np.linspace(-40, 40, 1601), [-999, 999, -15.99, 15.99]])
either = pytest.mark.parametrize("servers", [2, 3, PAIR])


@either
def test_the_sigmoid_and_the_step_hold_on_the_whole_line(servers):
    result = compute(coarse.centred_sigmoid, LINE, servers=servers)
    np.testing.assert_allclose(result + 0.5, expit(LINE), atol=0.03)
    away = LINE[np.abs(LINE) > 1 / 32]
    assert np.array_equal(
        compute(lambda x: coarse.step(x * 0.5), 2 * away, servers=servers), away > 0
    )


@pytest.mark.parametrize(("servers", "classes"), [(2, 2), (2, 10), (PAIR, 10), (2, 300)])
def test_softmax(servers, classes):
    scores = numbers.normal(size=(40, classes)) * np.geomspace(0.01, 200, 40)[:, None]
    result = compute(coarse.softmax, scores, servers=servers)
    np.testing.assert_allclose(result, softmax(scores, axis=1), atol=0.03)
    np.testing.assert_allclose(result.sum(1), 1, atol=0.03)


def test_narrow_products_are_close_and_without_bias():
    x, w = numbers.integers(-2000, 2000, (30, 70)) / 128, numbers.normal(size=(70, 90))

    def product(x, w):
        return coarse.narrow(x, Fixed(11, 7), bound=16) @ (w * 0.5)

    error = compute(product, x, w, servers=PAIR) - x.clip(-8, 8 - 2**-7) @ (
        np.rint(w * 2**16) / 2**17
    )
    assert np.abs(error).max() < 2**-10
    assert abs(error.mean()) < 4 * 2**-16


def test_a_lookup_opens_noise_and_deals_no_server_the_mask(monkeypatch):
    seen, dealt = spy(monkeypatch, Dealt, "open"), spy(monkeypatch, Dealt, "deal")
    drawn = spy(monkeypatch, Dealt, "draw")
    compute(coarse.centred_sigmoid, np.zeros(512), servers=2)
    number, factors, result = (value for _, value in seen[0])
    assert looks_uniform(number)
    assert all_distinct([drawn[None][0][1]])
    assert looks_uniform(factors, bits=10)
    assert looks_uniform(result, bits=9)
    assert all(looks_uniform(share) for index in (0, 1) for _, share in dealt[index])
