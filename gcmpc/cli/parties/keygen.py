"""`gcmpc keygen`."""

from pathlib import Path
from typing import Annotated

import typer

from gcmpc.cli import output
from gcmpc.cli.options import Force, Json
from gcmpc.errors import InputError, printable

app = typer.Typer()


@app.command()
def keygen(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The party's name, perhaps after a folder.")
    ],
    address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where peers call this party. Else it only dials."),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a secret key, and the card to hand to the peers."""
    from gcmpc.net.keys.identity import Identity

    identity = Identity.generate(name.rpartition("/")[2], address)
    card = identity.card
    if card.address and card.address.host in ("0.0.0.0", "::"):
        raise InputError(
            f"no peer can call {card.address}",
            "Give the address that peers call. To bind every interface, use --listen later.",
        )
    key_path, card_path = identity.save(Path(name), replace=force)
    result = {
        "name": card.name,
        "address": card.address and str(card.address),
        "fingerprint": card.fingerprint,
        "key": key_path,
        "card": card_path,
    }
    output.emit(result, _show, as_json=json)


def _show(result: output.Result) -> str:
    return (
        f"Wrote {printable(result['key'])}. Keep it secret.\n"
        f"Wrote {printable(result['card'])}. Hand it to the other parties.\n"
        f"Fingerprint: {result['fingerprint']}"
    )
