"""Who is which server. Parties tell each other their files' labels, and all draw the same result.

Names and the order of starting play no part: a server's number comes from its files.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Any, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import replace

from gcmpc.bp.files import Blueprint, ModelLabel, Scheme, ShareLabel, scheme_named
from gcmpc.errors import Failure, InputError, PeerError, ProtocolError, parties_disagree
from gcmpc.net.channel import Message
from gcmpc.progress import Progress
from gcmpc.session import Session, run_local
from gcmpc.session.saving import Id, Stamp, common_stamp

Stamps = Annotated[list[Stamp], Meta(min_length=1, max_length=2)]
#: `parties_disagree` for what the peers have told, and `bad_file` for a party's own files.
Refuse: TypeAlias = Callable[[str, str], Exception]

MAX_SHARE_FILES = 1_000
#: The client's name under --local, which results show.
CLIENT = "asker"  # scripts know it as a key of `--json`


class Holding(Struct):
    """What a party brings to a training. Server 0 brings no share."""

    nonce: Id
    shares: Annotated[list[tuple[ShareLabel, Stamps]], Meta(max_length=MAX_SHARE_FILES)]
    checkpoints: Stamps | None = None
    #: The settings in its checkpoint.
    saved: dict[str, str] = {}


class Roster:
    """Who takes part in a training, and with which data."""

    def __init__(self, holdings: Mapping[str, Holding], no_dealer: bool) -> None:
        offers = {name: holding.shares for name, holding in holdings.items() if holding.shares}
        if not offers:
            problem = "no party has a share"
            raise parties_disagree(problem, "Give each server but server 0 its share files.")
        labels = [(name, label) for name in offers for label, _ in offers[name]]
        self.blueprint = blueprint = common_blueprint(labels, parties_disagree)
        if len({(name, label.server) for name, label in labels}) > len(offers):
            raise ProtocolError("a party claims to be several servers")
        #: Servers 1 to Q.
        self.holders = in_order(dict(labels), "share")
        empty = [name for name in holdings if name not in offers]
        if no_dealer:
            check_no_dealer(blueprint.scheme, blueprint.servers, parties_disagree)
            if empty:
                hint = "Leave out ⟦no_dealer⟧, or run only the two servers that have shares."
                raise parties_disagree(f"⟦no_dealer⟧ is given, and {empty[0]} has no share", hint)
        elif len(empty) != 1:
            raise parties_disagree(
                f"{' and '.join(empty)} have no share" if empty else "server 0 is missing",
                f"Beside the {blueprint.servers} servers with shares, one party has none: server 0."
                + " Or both give ⟦no_dealer⟧." * (blueprint.servers == 2 and not empty),
            )
        self.dealer = None if no_dealer else empty[0]
        by_sharing: dict[tuple[str, int], dict[str, Stamps]] = {}
        for name in self.holders:
            for label, stamps in offers[name]:
                by_sharing.setdefault((label.sharing, label.rows), {})[name] = stamps
        for (sharing, rows), held in by_sharing.items():
            if lacking := [name for name in self.holders if name not in held]:
                raise parties_disagree(
                    f"the shares come from different sharings: {min(held)} has sharing "
                    f"{sharing[:8]}, of {rows:,} rows, and {lacking[0]} does not",
                    "Each run of `gcmpc bp share` makes one file for each server. Give every "
                    "server its file from each of the same runs.",
                )
        self.rows = sum(rows for _, rows in by_sharing)
        #: The version of each sharing that all servers hold.
        self.stamps = {sharing: _common_refresh(held) for (sharing, _), held in by_sharing.items()}
        #: It names the data by its sharings, since a refresh changes the shares themselves.
        self.digest = hashlib.sha256("".join(sorted(self.stamps)).encode()).digest()
        self.checkpoint = _common_checkpoint({n: holdings[n].checkpoints for n in self.holders})
        nonces = "".join(holding.nonce for holding in holdings.values())
        self.run = hashlib.sha256(nonces.encode()).hexdigest()[:32]


def server_name(server: int) -> str:
    return f"server{server}"


def run_servers(
    servers: Sequence[Callable[[Session], Any]], progress: Progress, no_dealer: bool = False
) -> list[Any]:
    """Run servers 0 to Q on this machine, or all but the first, and return their results."""
    names = [server_name(server) for server in range(no_dealer, len(servers))]
    return run_local(*servers[no_dealer:], names=names, progress=progress)


def tell_all(session: Session, own: Message) -> dict[str, Message]:
    """Every party's message, this one's included, in the order of their names."""
    with session.meter.phase("settings"):
        heard = session.gather(own)
    return {name: heard[session.roles[name]] for name in session.names}


def no_probabilities(refuser: str, secret: str) -> PeerError:
    return parties_disagree(
        f"{refuser} does not allow probabilities",
        f"They give away much more of {secret} than a class does. To allow them, {refuser} gives "
        "⟦proba⟧ too.",
    )


@contextmanager
def ending_quietly(
    session: Session,
    kinds: Sequence[Failure] = (Failure.DIVERGED, Failure.LIMIT),
    confirmations: int = 1,
) -> Iterator[None]:
    """On such an error the peers see the usual end: they must not learn of it, or know already."""
    try:
        yield
    except (InputError, PeerError) as error:
        if error.kind in kinds:
            with suppress(PeerError):
                for _ in range(confirmations):
                    session.confirm()
            session.close()
        raise


def common_blueprint(labels: Sequence[tuple[str, ShareLabel]], refuse: Refuse) -> Blueprint:
    """The blueprint of shares, each named by its party or its file, if they all have the same."""
    (first, ours), *others = ((name, label.blueprint) for name, label in labels)
    for name, other in (each for each in others if each[1] != ours):
        problem = "come from different sharings, made under different schemas"
        if other.scheme != ours.scheme:
            problem = f"are of different schemes, {ours.scheme} and {other.scheme}"
        elif other.servers != ours.servers:
            counts = f"{ours.servers} and {other.servers}"
            problem = f"come from different sharings, among {counts} servers"
        hint = "Every owner runs `gcmpc bp share` with the same ⟦schema⟧, ⟦servers⟧ and ⟦scheme⟧."
        raise refuse(f"the shares of {first} and {name} {problem}", hint)
    return ours


def in_order(
    labels: Mapping[str, ShareLabel | ModelLabel], what: str, refuse: Refuse = parties_disagree
) -> list[str]:
    """The holders of servers 1 to Q, among parties or files whose blueprints are the same."""
    holders: dict[int, str] = {}
    for name, label in labels.items():
        if (first := holders.setdefault(label.server, name)) != name:
            problem = f"server {label.server}'s {what} is given twice: by {first} and by {name}"
            raise refuse(problem, f"Each server has a {what} file of its own.")
    numbers = range(1, next(iter(labels.values())).blueprint.servers + 1)
    if missing := [f"server {number}" for number in numbers if number not in holders]:
        raise refuse(
            f"{' and '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing",
            f"The {what}s are split among {len(numbers)} servers, and every one of them is needed.",
        )
    return [holders[number] for number in numbers]


def common_training(labels: Mapping[str, ModelLabel]) -> ModelLabel:
    (first, label), *others = labels.items()
    for name, other in others:
        if replace(other, server=label.server) != label:
            raise parties_disagree(
                f"the models of {first} and {name} come from different trainings",
                "Use the files that one training wrote. If it was cut off while the servers wrote "
                "them, train again with ⟦force⟧.",
            )
    return label


def _common_refresh(offers: Mapping[str, Sequence[Stamp]]) -> Stamp:
    if (stamp := common_stamp(list(offers.values()))) is None:
        counts = {name: stamps[0].count for name, stamps in offers.items()}
        told = ", ".join(f"{count} at {name}" for name, count in counts.items())
        are_alike = len(set(counts.values())) == 1
        problem = "different refreshes" if are_alike else "before and after a refresh"
        raise parties_disagree(
            f"the shares are from {problem}, and no longer combine (refreshes stored: {told})",
            "Training rewrites the share files, so an older copy is of no use. Give the files that "
            "the last training left, with any .next file beside them, or share the table again.",
        )
    return stamp


def _common_checkpoint(offers: Mapping[str, Sequence[Stamp] | None]) -> Stamp | None:
    given = {name: stamps for name, stamps in offers.items() if stamps}
    if not given:
        return None
    if without := [name for name in offers if name not in given]:
        problem = f"⟦checkpoint⟧ is given at {next(iter(given))} and not at {without[0]}"
        raise parties_disagree(problem, "Give it at every server that has shares, or at none.")
    if (stamp := common_stamp(list(given.values()))) is None:
        steps = ", ".join(
            f"step {stamps[0].count:,} at {name}" if stamps[0].count else f"none at {name}"
            for name, stamps in given.items()
        )
        hint = "Give each server the folder of the same run, or empty them all to start again."
        raise parties_disagree(f"the servers' checkpoints do not belong together ({steps})", hint)
    return stamp


def check_scheme(expected: str | None, found: str) -> Scheme:
    if expected not in (None, found):
        problem = f"⟦scheme⟧ is {expected} here, and the servers' files are of the scheme {found}"
        raise parties_disagree(problem, "The scheme is chosen when a table is shared.")
    (scheme := scheme_named(found)).warn()
    return scheme


def check_no_dealer(scheme: str, servers: int, refuse: Refuse = InputError) -> None:
    if (scheme, servers) != ("additive", 2):
        raise refuse(
            f"⟦no_dealer⟧ is for 2 servers under additive, and here are {servers} under {scheme}",
            "Share the tables with ⟦servers 2⟧, or leave out ⟦no_dealer⟧.",
        )
