"""Small trained models, and the two ends of a service in threads."""

from functools import cache, partial

import numpy as np

from gcmpc.service.directory import Entries, Sealed
from gcmpc.service.protocol import ClientEnd, PartnerEnd
from gcmpc.service.served import Reader, Served
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.reasons import Asked
from tests.boost import support as boosting
from tests.support import run_sessions

KEY = Key(("id",))
ROWS = 200
IDS = [f"c{row}" for row in range(ROWS)]


@cache
def trained(kind="boost", classes=2, **settings):
    """Both halves, and both tables with their identifiers, by role."""
    a, b = boosting.tables(ROWS, classes)
    if kind == "boost":
        models = boosting.train(a, b, **settings)
    else:
        jobs = [
            TreeTraining(as_table(d), boosting.columns_of(d), TreeSettings(**settings))
            for d in (a, b)
        ]
        models = run_sessions(*(job.run for job in jobs))
    tables = {"a": a | {"id": IDS}, "b": b | {"id": IDS}}
    return dict(zip("ab", models, strict=True)), tables


def batch(models, tables, to="b", proba=True, **asked):
    proba &= bool(models["a"].classes)
    options = {"asked": Asked(**asked)}
    found = boosting.use(
        Prediction, models.values(), *tables.values(), to=to, proba=proba, **options
    )
    return found["ab".index(to)]


def cells(table, row):
    """As JSON has them."""
    values = {name: column[row].item() for name, column in table.items() if name != "id"}
    return {name: None if value != value else value for name, value in values.items()}


class Asking:
    def __init__(self, session, served, table):
        self.end, self.channel = ClientEnd(session, served), session.channel
        self.reader, self.table = Reader(served), table

    def ask(self, rows, names=None):
        answers = np.stack([self.reader.row(cells(self.table, row)) for row in rows], axis=1)
        return self.end.ask(names or [IDS[row] for row in rows], answers)


def converse(
    trained, script, turns, client="b", news=(), allow=lambda n: (n, 0), proba=True, **asked
):
    """The result of `script(asking)`, which takes so many turns, and the partner's channel."""
    models, tables = trained
    proba &= bool(models["a"].classes)

    def party(role, session):
        served = Served(models[role], client, KEY, proba=proba, asked=Asked(**asked))
        if role == client:
            return script(Asking(session, served, tables[role]))
        coming = [Sealed(Entries(served, as_table(tables[role]))), *news]
        end = PartnerEnd(session, served, lambda: coming.pop(0) if coming else None, allow)
        for _ in range(1 + turns):
            end.turn()
        return session.channel

    results = run_sessions(partial(party, "a"), partial(party, "b"), record=True)
    return results if client == "a" else results[::-1]


def assert_same(found, expected, rows):
    assert np.array_equal(found.indices, expected.indices[rows])
    assert (found.fractions is None) == (expected.fractions is None)
    if expected.fractions is not None:
        assert np.array_equal(found.fractions, expected.fractions[rows])
    reasons = expected.reasons or {}
    assert list(found.reasons or {}) == list(reasons)
    assert all(np.array_equal(found.reasons[name], reasons[name][rows]) for name in reasons)
