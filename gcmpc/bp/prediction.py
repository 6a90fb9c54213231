"""A client puts rows to the servers that hold a model. Its side and theirs stand side by side.

Server 0 deals, or under `paper` coordinates. If it does not attend, the client may take its place
where every server allows that. Two servers can also work with no dealer.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from gcmpc.bp import additive, roster
from gcmpc.bp.additive import recipe
from gcmpc.bp.additive.network import Link, read_opened
from gcmpc.bp.architecture import Reals, check_numbers
from gcmpc.bp.data.schema import Schema
from gcmpc.bp.files import ModelLabel, RowCount, ServerModel
from gcmpc.bp.paper.coordinator import Coordinator
from gcmpc.bp.paper.server import PaperServer, play
from gcmpc.bp.roster import channels_to, refusal
from gcmpc.bp.schemes import PAPER, Scheme
from gcmpc.disclosure.ledger import Account
from gcmpc.errors import ProtocolError
from gcmpc.mpc.ring import Values
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.session.saving import Id
from gcmpc.sharing import Party, combine
from gcmpc.vertical.use.prediction import Predictions


class ClientRequest(Struct, tag=True):
    schema: Id
    rows: RowCount
    proba: bool = False


class ServerTerms(Struct, tag=True):
    label: ModelLabel
    #: What this server allows.
    proba: bool = False
    client_dealer: bool = False


class Attendance(Struct):
    part: ClientRequest | ServerTerms
    no_dealer: bool = False


@dataclass(frozen=True)
class Panel:
    """The parties of one prediction, and its public facts. Probabilities need a `link`."""

    client: str
    dealer: str | None
    servers: list[str]
    label: ModelLabel
    rows: int
    link: Link | None


def ask(
    session: Session,
    schema: Schema,
    values: Reals,
    scheme: str | None = None,
    *,
    proba: bool = False,
    no_dealer: bool = False,
) -> Predictions:
    """The answers for the rows that `schema` has read."""
    request, classes = ClientRequest(schema.digest(), len(values), proba), len(schema.classes)
    panel, chosen = _meet(session, Attendance(request, no_dealer), scheme)
    if not panel.label.blueprint.fits(schema):
        raise ProtocolError("the servers' model does not have the size of its schema")
    inputs, servers = schema.scaled(values, chosen.name), channels_to(session, panel.servers)
    with session.meter.phase("predicting"):
        shares = chosen.split_inputs(inputs, len(servers), session.random)
        for server, share in zip(servers, shares, strict=True):
            server.send_array(share)
        found = _compute(session, panel) if panel.dealer == session.name else None
        if chosen is PAPER:
            if found is None:
                found = session.channels[str(panel.dealer)].receive_array((panel.rows,), np.int64)
            if not np.isin(found, range(classes)).all():
                raise ProtocolError("server 0 answered with a class that does not exist")
            return Predictions(schema.classes, found)
        size = 1 + panel.rows * (1 + classes * proba)
        opened = combine([server.receive_array((size,), np.uint64) for server in servers])
        with roster.ending_quietly(session):
            return Predictions(schema.classes, *read_opened(opened, classes, panel.link))


def answer(
    session: Session,
    model: ServerModel,
    scheme: str | None = None,
    *,
    no_dealer: bool = False,
    proba: bool = False,
    allow_client_dealer: bool = False,
) -> int:
    """Serve one `ask` with this server's model. Returns the number of rows asked about."""
    terms = ServerTerms(model.label, proba, allow_client_dealer)
    panel, chosen = _meet(session, Attendance(terms, no_dealer), scheme)
    client, shares = session.channels[panel.client], []
    with session.meter.phase("predicting"):
        if model.label.server:
            Account(session.ledger, panel.client).charge(predicted=panel.rows)
            shape = panel.rows, model.label.blueprint.inputs
            shares = [model.share, client.receive_array(shape, chosen.dtype)]
        if (answers := _compute(session, panel, *shares)) is not None:
            client.send_array(answers)
    return panel.rows


def _compute(
    session: Session, panel: Panel, weights: Values | None = None, inputs: Values | None = None
) -> Values | None:
    """A server's part, and what it has for the client. Server 0 has no shares."""
    shape = panel.label.shape
    if panel.label.blueprint.scheme == "additive":
        return additive.predict(
            Party(session, panel.dealer, among=[*filter(None, [panel.dealer]), *panel.servers]),
            inputs,
            None if weights is None else tuple(recipe.cut(weights, shape.widths)),
            additive.Sizes(panel.rows, shape.inputs, shape.classes),
            shape.widths[1:-1],
            session.progress,
            activation=panel.label.activation,
            link=panel.link,
        )
    if weights is None or inputs is None:
        coordinator = Coordinator(channels_to(session, panel.servers), shape, session.random)
        return np.asarray(coordinator.forward(1, panel.rows)[0].argmax(1), np.int64)
    script = PaperServer(shape).forward(weights[:, None], inputs[None])
    return play(script, session.channels[str(panel.dealer)])


def _meet(session: Session, own: Attendance, scheme: str | None) -> tuple[Panel, Scheme]:
    session.agree("bp predict", {})
    heard = roster.tell_all(session, own)
    terms = {n: each.part for n, each in heard.items() if isinstance(each.part, ServerTerms)}
    panel = _panel_of(heard, {name: each.label for name, each in terms.items()})
    blueprint = panel.label.blueprint
    if panel.client == session.name and blueprint.scheme == "paper" != scheme:
        raise refusal(
            "the servers' files are of the scheme paper, which would show them the rows",
            "No row was sent. If the rows are not private, give ⟦scheme paper⟧.",
        )
    chosen = roster.check_scheme(scheme, blueprint.scheme)
    if panel.link and chosen is PAPER:
        raise refusal("the scheme paper gives no probabilities", "Ask for the classes alone.")
    for name in panel.servers:
        if panel.link and not terms[name].proba:
            raise roster.no_probabilities(name, "the weights and the training's rows")
        if panel.dealer == panel.client and not terms[name].client_dealer:
            raise refusal(
                f"server 0 is missing, and {name} does not allow the client to deal in its place",
                "The client and any one server could then read the weights. Bring in server 0"
                + ", or give ⟦no_dealer⟧" * (len(panel.servers) == 2)
                + ". To accept the risk, every server gives ⟦allow_client_dealer⟧.",
            )
    check_numbers(panel.rows, blueprint.inputs + blueprint.classes)
    if panel.label.converged is False:
        notices.warning("This model's training did not converge.")
    return panel, chosen


def _panel_of(heard: Mapping[str, Attendance], labels: Mapping[str, ModelLabel]) -> Panel:
    questions = {n: each.part for n, each in heard.items() if isinstance(each.part, ClientRequest)}
    if len(questions) != 1:
        raise refusal(
            f"{' and '.join(questions)} all ask" if questions else "no party asks",
            "One party gives a table and ⟦schema⟧. Each server gives its ⟦model⟧ and no table.",
        )
    [(client, question)] = questions.items()
    label, servers = roster.common_training(labels), roster.in_order(labels, "model")
    if question.schema != label.blueprint.schema:
        raise refusal(
            f"the schema of {client} is not the one that the model was trained under",
            "Ask with the schema that the owners shared their tables under. Comments may differ.",
        )
    dealer: str | None = next((name for name in labels if name not in servers), client)
    if label.no_dealer or any(each.no_dealer for each in heard.values()):
        roster.check_no_dealer(label.blueprint.scheme, label.blueprint.servers, refusal)
        if dealer != client:
            raise refusal(f"⟦no_dealer⟧ is given, and {dealer} is server 0", "Leave it out.")
        dealer = None
    link = label.link if question.proba else None
    return Panel(client, dealer, servers, label, question.rows, link)
