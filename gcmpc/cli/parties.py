"""`gcmpc keygen`, `gcmpc ping` and `gcmpc budget`: a party's key, its links and its ledger."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import gcmpc
from gcmpc.cli import output
from gcmpc.cli.driver import drive
from gcmpc.cli.options import Force, Json, LedgerFile, Peers, option
from gcmpc.cli.output import Result
from gcmpc.errors import InputError, printable
from gcmpc.version import VERSION

app = Typer()

_COUNTS = {"matched": "rows matched", "predicted": "rows predicted", "lookups": "look-ups"}


@app.command()
def keygen(
    name: Annotated[str, Argument(metavar="NAME", help="The party's name, perhaps in a folder.")],
    address: str | None = option("Where peers call this party. Else it only dials.", "HOST:PORT"),
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a secret key, and the card to hand to the peers."""
    from gcmpc.net.keys import Identity

    identity = Identity.generate(name.rpartition("/")[2], address)
    card = identity.card
    if card.address and card.address.host in ("0.0.0.0", "::"):
        hint = "Give the address that peers call. To bind every interface, use --listen later."
        raise InputError(f"no peer can call {card.address}", hint)
    key_path, card_path = identity.save(Path(name), replace=force)
    result = {"name": card.name, "address": card.address and str(card.address)}
    files = {"fingerprint": card.fingerprint, "key": key_path, "card": card_path}
    text = (
        f"Wrote {printable(key_path)}. Keep it secret.\n"
        f"Wrote {printable(card_path)}. Hand it to the other parties.\n"
        f"Fingerprint: {card.fingerprint}"
    )
    output.emit(result | files, lambda _: text, as_json=json)


@app.command()
def ping(peers: Peers) -> None:
    """Try the link to each peer. Prints roles, fingerprints, versions, round trip and rate."""
    drive(peers, lambda _: _ping, _show_links, local_names=("a", "b"))


def _ping(session: "gcmpc.Session") -> Result:
    from gcmpc.net.probe import probe

    def about(name: str) -> Result:  # the greeting refuses any other version
        role, fingerprint = session.roles[name], session.cards[name].fingerprint
        return {"name": name, "role": role, "fingerprint": fingerprint, "version": VERSION}

    session.agree("ping", {})
    peers = [
        about(name) | probe(channel, first=session.name < name)
        for name, channel in session.channels.items()
    ]
    return about(session.name) | {"peers": peers}


def _show_links(result: Result) -> str:
    own = "{name} (this party, role {role}), gcmpc {version}\n  fingerprint  {fingerprint}"
    peer = (
        "{name} (role {role}), gcmpc {version}\n"
        "  fingerprint  {fingerprint}\n"
        "  round trip   {round_trip_ms:.2f} ms\n"
        "  rate         {send_mbit_per_s:,.1f} Mbit/s to it, "
        "{receive_mbit_per_s:,.1f} Mbit/s from it"
    )
    return "\n".join([own.format_map(result), *map(peer.format_map, result["peers"])])


@app.command()
def budget(
    key: Annotated[Path, Option(metavar="FILE", help="This party's secret key.")],
    peer: Path | None = option("Show only this card's peer.", "FILE"),
    add: float | None = option("Add so much to that peer's budget.", "EPSILON"),
    ledger: LedgerFile = None,
    json: Json = False,
) -> None:
    """Show what this key has given to each peer, or add to a peer's privacy budget."""
    result = {"peers": gcmpc.budget(key, peer, add=add, ledger=ledger)}
    output.emit(result, _show_budget, as_json=json)


def _show_budget(result: Result) -> str:
    if not result["peers"]:
        return "This key has given nothing to any peer."
    rows = [["peer", "epsilon spent", "left", "delta", *_COUNTS.values()]]
    for peer in result["peers"]:
        privacy = f"{peer['spent']:.10g}", f"{peer['left']:.10g}", f"{peer['delta']:.2g}"
        rows.append([printable(peer["name"]), *privacy, *(f"{peer[name]:,}" for name in _COUNTS)])
    return output.aligned(rows)
