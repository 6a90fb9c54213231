from decimal import Decimal
from itertools import product

import numpy as np
import pytest

import gcmpc
from gcmpc.disclosure.bounds import checked_bounds, clip, suggest, with_margin
from gcmpc.errors import InputError
from tests.support import run_sessions


def test_any_choice_of_a_persons_rows_stays_within_the_bound():
    amounts = np.array([900, -800, 300, -1, 2**52, 40, 30])
    clipped = clip(amounts, -50, 100, persons=np.array([0, 0, 0, 0, 1, 2, 2]))
    totals = [clipped[:4] @ choice for choice in product([0, 1], repeat=4)]
    assert -50 <= min(totals) < -47 < 97 < max(totals) <= 100
    assert clipped[4:].tolist() == [99, 40, 30]


@pytest.mark.parametrize("text", ["x", "x=5", "x=5..1", "=0..1", "x=0..inf", "x=0...5", "x=0..1,5"])
def test_a_bound_that_is_none_is_refused(text):
    with pytest.raises(InputError, match=r"--bound cannot be(.|\n)*--bound paid=0\.\.500"):
        checked_bounds([text])


def test_an_offer_is_round_and_can_be_pasted():
    amounts = np.array([*range(1, 400), 10**6, -0.3])
    assert (
        suggest("net pay", amounts)
        == "--bound 'net pay=-0.5..500' (it would clip 1 of 401 identifiers)"
    )


def test_figures_have_the_digits_that_mean_something():
    assert with_margin(123456.789, 4213) == [123500, 4300]
    assert with_margin(0.123456, 0.0421) == [Decimal("0.123"), Decimal("0.043")]
    assert with_margin(1234, 8, whole=True) == [1234, 8]


def test_bounds_and_counts_go_by_the_person_and_the_owner_hears_what_was_cut(caplog):
    rows = [(person, day) for person in range(30) for day in range(4)]
    keys = dict(zip(["id", "day"], zip(*rows, strict=True), strict=True))
    ads = keys | {"g": ["shoes" if person or day else "hats" for person, day in rows]}
    options = {"ids": ["id", "day"], "person": "id", "epsilon": 10_000, "max_groups": 4}
    (group,), _ = run_sessions(
        lambda s: gcmpc.join(s, ads, by="g", max_groups_per_id=2, **options),
        lambda s: gcmpc.join(
            s,
            keys | {"x": [50] * 120},
            sum="x",
            bound={"x": (0, 100)},
            max_groups_per_id=2,
            **options,
        ),
    )
    assert (group.group, group.count) == ("shoes", 30)
    assert group.sums["x"] == pytest.approx(2975, abs=2)
    assert "clips 120 of your 120 identifiers, by 50.00%" in caplog.text
