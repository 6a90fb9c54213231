"""`gcmpc bp show`: what one party's model file says without the others."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gcmpc.cli import output
from gcmpc.cli.bp.results import describe
from gcmpc.cli.options import Json
from gcmpc.cli.output import Result


def show(
    model: Annotated[
        Path, Argument(metavar="FILE", help="A server's model, or an owner's half of one.")
    ],
    json: Json = False,
) -> None:
    """Show a model's layers and its record for auditors. The weights stay hidden."""
    from gcmpc.bp.divided.model import HALF
    from gcmpc.bp.files import MODEL, starts_with

    facts: Result
    if starts_with(model, f"gcmpc {HALF.name} "):
        half = HALF.load(model)
        whose, shape, audit = f"Party {half.role}'s half", half.shape, half.audit
        facts = {"scheme": "additive", "role": half.role, "activation": half.activation}
    else:
        share = MODEL.load(model)
        label, audit = share.label, share.audit
        whose, shape, scheme = f"Server {label.server}'s part", label.shape, label.blueprint.scheme
        facts = {"scheme": scheme, "server": label.server, "activation": label.activation}
    heading = f"{whose} of a {facts['activation']} network under {facts['scheme']}"
    text = describe(heading, shape.widths, audit)
    output.emit({**facts, "layers": shape.widths, "audit": audit}, lambda _: text, as_json=json)
