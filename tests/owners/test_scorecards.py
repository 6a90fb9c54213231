"""A scorecard among three owners, against two owners with the same columns."""

from functools import partial

import numpy as np
import pytest

from gcmpc.scorecard.card import export
from gcmpc.scorecard.prediction import ScorecardPrediction
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.scorecard.training import ScorecardTraining
from gcmpc.table import as_table
from gcmpc.vertical.settings import OwnColumns
from tests.scorecard.support import tables
from tests.support import run_sessions


def party(data, session):
    columns = OwnColumns(label="y" if "y" in data else None)
    model = (
        ScorecardTraining(as_table(data), columns, ScorecardSettings(bins=3, steps=3))
        .run(session)
        .model
    )
    found = ScorecardPrediction(model, as_table(data), proba=True).run(session)
    return model, found and found.columns(as_table(data), ()), export(session, model)


@pytest.mark.slow
def test_the_card_is_that_of_two():
    a, b = tables(rows=300)
    runs = []
    for owners in (("u kind", "v y"), ("u", "kind", "v y")):
        parts = [{name: (a | b)[name] for name in names.split()} for names in owners]
        *others, holder = run_sessions(*(partial(party, part) for part in parts))
        assert all(
            (m.statistics, found, card) == ((), None, holder[2]) for m, found, card in others
        )
        runs.append(holder)
    (_, of_two, two), (model, of_three, three) = runs
    assert [column.owner for column in model.statistics] == ["a", "b", "c"]
    # A scorecard's products round at random, so any two trainings differ in the last digits.
    for x, y in zip(two.columns, three.columns, strict=True):
        assert [(bin.bin, bin.woe) for bin in x.bins] == [(bin.bin, bin.woe) for bin in y.bins]
        assert x.coefficient == pytest.approx(y.coefficient, abs=0.005)
    np.testing.assert_allclose(of_two["points"], of_three["points"], atol=0.2)
