"""A scorecard among three owners, against two owners with the same columns."""

from functools import partial

import msgspec
import pytest

from gcmpc.scorecard.card import export
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.scorecard.training import ScorecardTraining
from gcmpc.table import as_table
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.use.prediction import Prediction
from tests.scorecard.support import tables
from tests.support import run_sessions


def party(data, session):
    columns = OwnColumns(label="y" if "y" in data else None)
    model = ScorecardTraining(as_table(data), columns, ScorecardSettings(bins=3, steps=2)).run(
        session
    )
    found = Prediction(model, as_table(data), proba=True).run(session)
    return model, found and found.columns(as_table(data), ()), export(session, model)


def unowned(columns):
    return [msgspec.structs.replace(column, owner="a", name="") for column in columns]


@pytest.mark.slow
def test_the_card_is_bit_for_bit_that_of_two():
    a, b = tables(rows=300)
    runs = []
    for owners in ("u kind, v noise y", "u, kind, v noise y"):
        parts = [{name: (a | b)[name] for name in names.split()} for names in owners.split(",")]
        *others, (model, found, card) = run_sessions(*(partial(party, part) for part in parts))
        assert all((m.statistics, own, same) == ((), None, card) for m, own, same in others)
        points = {name: list(values) for name, values in found.items()}
        runs.append((unowned(model.statistics), unowned(card.columns), card.intercept, points))
    assert [column.owner for column in model.statistics] == list("abcc")
    assert runs[0] == runs[1]
