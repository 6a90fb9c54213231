"""A client puts rows to the servers that hold a model. Its side and theirs stand side by side.

Server 0 deals, or under `paper` coordinates. If it does not attend, the client may take its place
where every server allows that. Two servers can also work with no dealer.
"""

import numpy as np
from msgspec import Struct

from gcmpc.bp import additive, roster
from gcmpc.bp.additive.network import read_opened
from gcmpc.bp.architecture import Reals, RowCount, check_numbers, count_weights, cut
from gcmpc.bp.data.schema import Schema
from gcmpc.bp.files import PAPER, ModelLabel, ServerModel
from gcmpc.bp.paper import SharedMethod, TrackPlan, held
from gcmpc.disclosure.ledger import Account
from gcmpc.errors import ProtocolError, parties_disagree
from gcmpc.mpc.ring import Values
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.session.saving import Id
from gcmpc.sharing import Party, combine
from gcmpc.vertical.use.prediction import Predictions


class PredictionTerms(Struct):
    """What the client asks for, or what a server allows."""

    #: The scheme that this party insists on.
    scheme: str | None = None
    proba: bool = False
    no_dealer: bool = False
    allow_client_dealer: bool = False


class Attendance(Struct):
    """A server's has its model's label, and the client's has its schema and its rows."""

    terms: PredictionTerms
    label: ModelLabel | None = None
    schema: Id | None = None
    rows: RowCount = 1


def ask(session: Session, schema: Schema, values: Reals, terms: PredictionTerms) -> Predictions:
    """The answers for the rows that `schema` has read."""
    rows, classes = len(values), len(schema.classes)
    panel = _Panel(session, Attendance(terms, None, schema.digest(), rows))
    if not panel.label.blueprint.fits(schema):
        raise ProtocolError("the servers' model does not have the size of its schema")
    inputs = schema.scaled(values, panel.scheme.name)
    servers = [session.channels[name] for name in panel.servers]
    with session.meter.phase("predicting"):
        shares = panel.scheme.split_inputs(inputs, len(servers), session.random)
        for server, share in zip(servers, shares, strict=True):
            server.send_array(share)
        found = panel.compute(session) if panel.dealer == session.name else None
        if panel.scheme is PAPER:
            if found is None:
                found = session.channels[str(panel.dealer)].receive_array((rows,), np.int64)
            if not np.isin(found, range(classes)).all():
                raise ProtocolError("server 0 answered with a class that does not exist")
            return Predictions(schema.classes, found)
        size = 1 + rows * (1 + classes * terms.proba)
        opened = combine([server.receive_array((size,), np.uint64) for server in servers])
        with roster.ending_quietly(session):
            return Predictions(schema.classes, *read_opened(opened, classes, panel.link))


def answer(session: Session, model: ServerModel, terms: PredictionTerms) -> int:
    """Serve one `ask` with this server's model. Returns the number of rows asked about."""
    panel = _Panel(session, Attendance(terms, model.label))
    client, shares = session.channels[panel.client], []
    with session.meter.phase("predicting"):
        if model.label.server:
            Account(session.ledger, panel.client).charge(predicted=panel.rows)
            shape = panel.rows, model.label.blueprint.inputs
            shares = [model.share, client.receive_array(shape, panel.scheme.dtype)]
        if (answers := panel.compute(session, *shares)) is not None:
            client.send_array(answers)
    return panel.rows


class _Panel:
    """The parties of one prediction, and its public facts. Making it settles them with all."""

    def __init__(self, session: Session, own: Attendance) -> None:
        session.agree("bp predict", {})
        heard = roster.tell_all(session, own)
        labels = {name: each.label for name, each in heard.items() if each.label}
        if len(clients := [name for name in heard if name not in labels]) != 1:
            raise parties_disagree(
                f"{' and '.join(clients)} all ask" if clients else "no party asks",
                "One party gives a table and ⟦schema⟧. Each server gives its ⟦model⟧ and no table.",
            )
        [self.client] = clients
        self.label, self.servers = roster.common_training(labels), roster.in_order(labels, "model")
        request, blueprint = heard[self.client], self.label.blueprint
        self.rows, self.link = request.rows, self.label.link if request.terms.proba else None
        if request.schema != blueprint.schema:
            raise parties_disagree(
                f"the schema of {self.client} is not the one that the model was trained under",
                "Ask with the schema that the owners used for their shares. Comments may differ.",
            )
        zero = next((name for name in labels if name not in self.servers), None)
        self.dealer: str | None = zero or self.client
        if self.label.no_dealer or any(each.terms.no_dealer for each in heard.values()):
            roster.check_no_dealer(blueprint.scheme, blueprint.servers, parties_disagree)
            if zero:
                hint = "Leave it out."
                raise parties_disagree(f"⟦no_dealer⟧ is given, and {zero} is server 0", hint)
            self.dealer = None
        if self.client == session.name and blueprint.scheme == "paper" != own.terms.scheme:
            raise parties_disagree(
                "the servers' files are of the scheme paper, which would show them the rows",
                "No row was sent. If the rows are not private, give ⟦scheme paper⟧.",
            )
        self.scheme = roster.check_scheme(own.terms.scheme, blueprint.scheme)
        for name in self.servers:
            self._check_consent(name, heard[name].terms)
        check_numbers(self.rows, blueprint.inputs + blueprint.classes)
        if self.label.converged is False:
            notices.warning("This model's training did not converge.")

    def _check_consent(self, server: str, terms: PredictionTerms) -> None:
        if self.link and self.scheme is PAPER:
            hint = "Ask for the classes alone."
            raise parties_disagree("the scheme paper gives no probabilities", hint)
        if self.link and not terms.proba:
            raise roster.no_probabilities(server, "the weights and the training's rows")
        if self.dealer == self.client and not terms.allow_client_dealer:
            raise parties_disagree(
                f"server 0 is missing, and {server} does not allow the client to deal in its place",
                "The client and any one server could then read the weights. Bring in server 0"
                + ", or give ⟦no_dealer⟧" * (len(self.servers) == 2)
                + ". To accept the risk, every server gives ⟦allow_client_dealer⟧.",
            )

    def compute(
        self, session: Session, weights: Values | None = None, inputs: Values | None = None
    ) -> Values | None:
        """A server's part, and what it has for the client. Server 0 has no shares."""
        widths = self.label.widths
        if self.scheme is PAPER:
            plan = TrackPlan(widths, np.array([self.rows]), rate=0, max_epochs=0, stop_below=0)
            method = SharedMethod(plan, session.random, session.channels, self.servers, self.dealer)
            own = held(weights, count_weights(widths), 1), held(inputs, 1, self.rows, widths[0])
            classes: Values = method.outputs(*own)[0].argmax(1).astype(np.int64)
            return classes if weights is None else None
        return additive.predict(
            Party(session, self.dealer, among=[*filter(None, [self.dealer]), *self.servers]),
            inputs,
            None if weights is None else tuple(cut(weights, widths)),
            additive.Sizes(self.rows, widths[0], widths[-1]),
            widths[1:-1],
            session.progress,
            activation=self.label.activation,
            link=self.link,
        )
