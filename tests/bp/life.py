"""Small tables, and the steps of a model's life with each party in a thread."""

from dataclasses import replace

import numpy as np

from gcmpc.bp import prediction
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.files import SHARE, scheme_named
from gcmpc.bp.options import Options
from gcmpc.bp.share_files import share_table
from gcmpc.bp.training import Trainer
from gcmpc.sharing import combine
from tests.support import run_sessions

#: Settings under which each scheme learns `clouds` in about a second or less.
QUICK = {
    "additive": {"hidden": 6, "max_epochs": 14},
    "paper": {"hidden": 3, "rate": 1, "max_epochs": 15, "stop_below": 0},
}


def clouds(rows=24, seed=0):
    """Two classes that lie far apart, as (x, y)."""
    y = np.arange(rows) % 2
    return 6 * np.eye(2)[y] + np.random.default_rng(seed).uniform(-1, 1, (rows, 2)), y


def labelled(rows=24, seed=0, schema=None):
    return replace(LabelledRows.from_arrays(*clouds(rows, seed), schema), drafted=False)


def share(folder, scheme="paper", servers=2, data=None):
    return share_table(data or labelled(), folder, scheme, servers).shares


def opened(paths):
    """The inputs and targets that share files stand for."""
    shares = [SHARE.load(path) for path in paths]
    scheme, rows = shares[0].label.blueprint.scheme, shares[0].label.rows
    dtype = scheme_named(scheme).dtype
    x, d = (
        [np.frombuffer(getattr(s, part), dtype).reshape(rows, -1) for s in shares]
        for part in ("inputs", "targets")
    )
    if scheme == "additive":
        return combine(x), combine(d)
    return np.prod(x, axis=0), np.sum(d, axis=0)


def server(shares, model=None, *, checkpoint=None, force=False, **settings):
    def job(session):
        options = Options(**settings)
        return Trainer(shares, model, options, checkpoint=checkpoint, force=force).run(session)

    return job


def train(paths, *, errors=False, **settings):
    """Server 0 and one server for each path or list of paths: their (report, model) pairs."""
    return run_sessions(*(server(own, **settings) for own in [[], *paths]), errors=errors)


def trained(folder, scheme, servers=2, **settings):
    results = train(share(folder, scheme, servers), **QUICK[scheme] | settings)
    return [model for _, model in results]


def client(data, scheme=None):
    terms = prediction.PredictionTerms(scheme)
    return lambda session: prediction.ask(session, data.schema, data.values, terms).indices


def answering(model, **allowed):
    return lambda session: prediction.answer(session, model, prediction.PredictionTerms(**allowed))
