import numpy as np
import pytest

from gcmpc.errors import InputError, ProtocolError
from gcmpc.mpc import Runtime
from gcmpc.table import as_table
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.reasons import Asked, Codes
from tests.boost.support import use
from tests.service.support import trained
from tests.support import run_sessions


def predicted(codes_of_a, codes_of_b=None, reasons=3):
    models, tables = trained()
    jobs = [
        Prediction(models[role], as_table(tables[role]), asked=Asked(False, reasons, codes or {}))
        for role, codes in (("a", codes_of_a), ("b", codes_of_b))
    ]
    return run_sessions(*(job.run for job in jobs))


@pytest.mark.parametrize("coded", [0, 1, 2])
def test_codes_come_in_the_order_of_their_columns_amounts(coded):
    models, tables = trained()
    a, b = use(Prediction, models.values(), *tables.values(), to="both", asked=Asked(True))
    codes = dict.fromkeys(models["a"].tested[:coded], "R1")
    own = dict.fromkeys(models["b"].tested[:2], "mine")
    sums = {}
    for name in models["b"].tested:
        sums[own.get(name, name)] = sums.get(own.get(name, name), 0) + b.reasons[f"why_{name}"]
    for name in models["a"].tested:
        code = codes.get(name, "peer")
        sums[code] = sums.get(code, 0) + a.reasons[f"why_{name}"]
    order = np.argsort(-np.array([*sums.values()]), axis=0, kind="stable")
    nothing, found = predicted(codes, own, len(sums) + 1)
    assert nothing is None
    assert list(found.reasons) == [f"reason_{n + 1}" for n in range(len(sums) + 1)]
    *given, spare = found.reasons.values()
    assert np.array_equal(given, np.array([*sums])[order])
    assert set(spare) == {None}
    assert len(set(given[0])) > 1


@pytest.mark.parametrize(
    ("codes", "reasons", "message"),
    [({"nothing": "R1"}, 2, "no column"), ({"x": "R1"}, 0, "needs"), ({}, 99, "reasons")],
)
def test_bad_codes_are_refused_before_the_meeting(codes, reasons, message):
    with pytest.raises(InputError, match=message):
        predicted(codes, reasons=reasons)


@pytest.mark.parametrize("model", [{}, {"open_splits": True}])
def test_codes_for_more_columns_than_the_peer_has_are_refused(model):
    models, _ = trained(**model)
    count = len(models["a"].tested) + 1
    _, error = run_sessions(
        lambda session: session.gather(Codes([None] * count, [*range(count)])),
        lambda session: Asked(reasons=1).settle(session, models["b"], "b"),
        errors=True,
    )
    assert isinstance(error, ProtocolError)
    assert "codes do not fit" in error.message


def test_codes_are_refused_where_no_reasons_are_asked_for():
    """Each code is one more number in every leaf, for which a service's limits have no room."""
    models, _ = trained()
    names = models["a"].tested
    _, error = run_sessions(
        lambda session: session.gather(Codes([*names], [*range(len(names))])),
        lambda session: Asked(explain=True).settle(session, models["b"], "b"),
        errors=True,
    )
    assert isinstance(error, ProtocolError)
    assert "no reasons" in error.message


def test_a_rank_past_the_last_class_is_refused(monkeypatch):
    models, tables = trained(classes=3)
    real = Runtime.reveal

    def spoiled(*given, **more):
        return None if (opened := real(*given, **more)) is None else opened | 3

    monkeypatch.setattr(Runtime, "reveal", spoiled)
    jobs = [Prediction(models[role], as_table(tables[role])) for role in "ab"]
    _, error = run_sessions(*(job.run for job in jobs), errors=True)
    assert isinstance(error, ProtocolError)
    assert "class that does not exist" in error.message
