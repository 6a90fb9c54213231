"""One owner's side of a prediction. The label's holder gets the answers."""

from functools import partial

import numpy as np
from msgspec import Struct

from gcmpc.bp.additive import recipe
from gcmpc.bp.additive.network import Link, answer_all, read_opened
from gcmpc.bp.data.schema import check_columns
from gcmpc.bp.roster import ending_quietly, no_probabilities
from gcmpc.bp.vertical.model import VerticalShare, read_inputs, shared_columns
from gcmpc.session import Session
from gcmpc.session.batches import Runner, held
from gcmpc.sharing import Party
from gcmpc.table import Table
from gcmpc.vertical.pairing import Ids
from gcmpc.vertical.use.answers import Loader
from gcmpc.vertical.use.prediction import Prediction, Predictions

#: With so many a command ends: two around its file, and one more. A program does the same.
CONFIRMATIONS = 3


class ProbaWish(Struct):
    """Whether the label's holder asks for probabilities, or the other owner allows them."""

    proba: bool


class VerticalPrediction(Prediction[VerticalShare]):
    def __init__(self, model: VerticalShare, table: Table, ids: Ids, proba: bool) -> None:
        check_columns(model.scaling, model.profiles, table, ids.allow_drift)
        self._inputs = read_inputs(model.scaling, table)
        super().__init__(model, table, ids, proba=proba)
        self.shared = {}

    def read(self, rows: Table) -> Loader:
        """The whole table has been read, so a batch has just its rows' places in that."""
        own, some = (np.arange(t.rows) if t.taken is None else t.taken for t in (self.table, rows))
        order = np.argsort(own)
        return partial(held, order[np.searchsorted(own, some, sorter=order)][None])

    def _admit(self, session: Session, rows: int) -> None:
        wishes = session.gather(ProbaWish(self.proba))
        self.proba = wishes[self.to].proba
        for name, role in session.roles.items():
            if self.proba and not wishes[role].proba:
                raise no_probabilities(name, "its columns")
        super()._admit(session, rows)

    def predict(self, session: Session, runner: Runner) -> Predictions | None:
        model, party = self.model, Party(session)
        [places] = runner.run(lambda batch, report: batch.values[0], lambda done: None)
        share = np.frombuffer(model.weights, np.uint64)
        link: Link | None = "softmax" if self.proba else None
        answers = answer_all(
            lambda at: shared_columns(session, self._inputs[places[at]], model.inputs),
            len(places),
            recipe.cut(party.from_share(share, share.shape), model.shape.widths),
            model.activation,
            link,
            session.progress,
        )
        holder = [name for name, role in session.roles.items() if role == self.to]
        if (opened := party.reveal(answers, to=holder)) is None:
            return None
        with ending_quietly(session, confirmations=CONFIRMATIONS):
            return Predictions(model.classes, *read_opened(opened, model.outputs, link, places))
