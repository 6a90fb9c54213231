"""Who is which server. Parties tell each other their files' labels, and all draw the same result.

Names and the order of starting play no part: a server's number comes from its files.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from gcmpc.bp.architecture import MAX_SHARE_FILES
from gcmpc.bp.files import Blueprint, ModelLabel, ShareLabel, bad_file
from gcmpc.bp.schemes import Scheme, scheme_named
from gcmpc.errors import Failure, GcmpcError, InputError, PeerError, ProtocolError
from gcmpc.net.channel import Channel, Message
from gcmpc.progress import Progress
from gcmpc.session import Session, run_local
from gcmpc.session.saving import Id, Stamp, common_stamp

Stamps = Annotated[list[Stamp], Meta(min_length=1, max_length=2)]
Label = TypeVar("Label", ShareLabel, ModelLabel)

#: The client's name under --local, which results show.
CLIENT = "asker"  # scripts know it as a key of `--json`


class ShareOffer(Struct):
    label: ShareLabel
    stamps: Stamps


class Holding(Struct):
    """What a party brings to a training. Server 0 brings no share."""

    nonce: Id
    shares: Annotated[list[ShareOffer], Meta(max_length=MAX_SHARE_FILES)]
    checkpoints: Stamps | None = None
    #: The settings in its checkpoint.
    saved: dict[str, str] = {}


@dataclass(frozen=True)
class Roster:
    """`stamps` has the version of each sharing that all servers hold."""

    dealer: str | None
    #: Servers 1 to Q.
    holders: list[str]
    blueprint: Blueprint
    rows: int
    stamps: dict[str, Stamp]
    checkpoint: Stamp | None
    run: str

    @property
    def digest(self) -> bytes:
        """Names the data by its sharings, since a refresh changes the shares themselves."""
        return hashlib.sha256("".join(sorted(self.stamps)).encode()).digest()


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


def channels_to(session: Session, names: Iterable[str]) -> list[Channel]:
    return [session.channels[name] for name in names if name != session.name]


def refusal(message: str, hint: str) -> PeerError:
    return PeerError(message, hint, kind=Failure.DISAGREEMENT)


def no_probabilities(refuser: str, secret: str) -> PeerError:
    return refusal(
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
    except GcmpcError as error:
        if error.kind in kinds:
            with suppress(PeerError):
                for _ in range(confirmations):
                    session.confirm()
            session.close()
        raise


@contextmanager
def own_fault() -> Iterator[None]:
    """For the checks here when they run on one party's own files."""
    try:
        yield
    except PeerError as error:
        raise bad_file(error.message, error.hint) from None


def roster_of(holdings: Mapping[str, Holding], no_dealer: bool = False) -> Roster:
    servers = {name: holding for name, holding in holdings.items() if holding.shares}
    if not servers:
        raise refusal("no party has a share", "Give each server but server 0 its share files.")
    labels = {name: [offer.label for offer in holding.shares] for name, holding in servers.items()}
    blueprint = common_blueprint(
        (name, label.blueprint) for name in labels for label in labels[name]
    )
    if any(len({label.server for label in own}) > 1 for own in labels.values()):
        raise ProtocolError("a party claims to be several servers")
    names = in_order({name: own[0] for name, own in labels.items()}, "share")
    empty = [name for name in holdings if name not in servers]
    if no_dealer:
        hint = "Leave out ⟦no_dealer⟧, or run only the two servers that have shares."
        check_no_dealer(blueprint.scheme, blueprint.servers, refusal)
        if empty:
            raise refusal(f"⟦no_dealer⟧ is given, and {empty[0]} has no share", hint)
    elif len(empty) != 1:
        raise refusal(
            f"{' and '.join(empty)} have no share" if empty else "server 0 is missing",
            f"Beside the {blueprint.servers} servers with shares, one party has none: server 0."
            + " Or both give ⟦no_dealer⟧." * (blueprint.servers == 2 and not empty),
        )
    _check_sharings(labels)
    offers = {n: {o.label.sharing: o.stamps for o in servers[n].shares} for n in names}
    sharings = {label.sharing: label.rows for label in labels[names[0]]}
    nonces = "".join(holding.nonce for holding in holdings.values())
    return Roster(
        None if no_dealer else empty[0],
        names,
        blueprint,
        sum(sharings.values()),
        {s: _common_refresh({n: offers[n][s] for n in names}) for s in sharings},
        _common_checkpoint({name: servers[name].checkpoints for name in names}),
        hashlib.sha256(nonces.encode()).hexdigest()[:32],
    )


def common_blueprint(blueprints: Iterable[tuple[str, Blueprint]]) -> Blueprint:
    """The blueprint of shares, each named by its party or its file, if they all have the same."""
    (first, blueprint), *others = blueprints
    for name, other in others:
        about = f"the shares of {first} and {name}"
        if other.scheme != blueprint.scheme:
            problem = f"are of different schemes, {blueprint.scheme} and {other.scheme}"
        elif other.servers != blueprint.servers:
            counts = f"{blueprint.servers} and {other.servers}"
            problem = f"come from different sharings, among {counts} servers"
        elif other != blueprint:
            problem = "come from different sharings, made under different schemas"
        else:
            continue
        raise refusal(
            f"{about} {problem}",
            "Every owner runs `gcmpc bp share` with the same ⟦schema⟧, ⟦servers⟧ and ⟦scheme⟧.",
        )
    return blueprint


def in_order(labels: Mapping[str, Label], what: str) -> list[str]:
    """The holders of servers 1 to Q, among parties or files whose blueprints are the same."""
    holders: dict[int, str] = {}
    for name, label in labels.items():
        if (first := holders.setdefault(label.server, name)) != name:
            raise refusal(
                f"server {label.server}'s {what} is given twice: by {first} and by {name}",
                f"Each server has a {what} file of its own.",
            )
    numbers = range(1, next(iter(labels.values())).blueprint.servers + 1)
    if missing := [f"server {number}" for number in numbers if number not in holders]:
        raise refusal(
            f"{' and '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing",
            f"The {what}s are split among {len(numbers)} servers, and every one of them is needed.",
        )
    return [holders[number] for number in numbers]


def common_training(labels: Mapping[str, ModelLabel]) -> ModelLabel:
    (first, label), *others = labels.items()
    for name, other in others:
        if replace(other, server=label.server) != label:
            raise refusal(
                f"the models of {first} and {name} come from different trainings",
                "Use the files that one training wrote. If it was cut off while the servers wrote "
                "them, train again with ⟦force⟧.",
            )
    return label


def _check_sharings(labels: Mapping[str, Sequence[ShareLabel]]) -> None:
    held = {name: {(label.sharing, label.rows) for label in own} for name, own in labels.items()}
    every = set().union(*held.values())
    for name, own in held.items():
        for sharing, rows in sorted(every - own):
            holder = next(other for other in held if (sharing, rows) in held[other])
            raise refusal(
                f"the shares come from different sharings: {holder} has sharing {sharing[:8]}, "
                f"of {rows:,} rows, and {name} does not",
                "Each run of `gcmpc bp share` makes one file for each server. Give every server "
                "its file from each of the same runs.",
            )


def _common_refresh(offers: Mapping[str, Sequence[Stamp]]) -> Stamp:
    if (stamp := common_stamp(list(offers.values()))) is None:
        counts = {name: stamps[0].count for name, stamps in offers.items()}
        told = ", ".join(f"{count} at {name}" for name, count in counts.items())
        are_alike = len(set(counts.values())) == 1
        problem = "different refreshes" if are_alike else "before and after a refresh"
        raise refusal(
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
        raise refusal(
            f"⟦checkpoint⟧ is given at {next(iter(given))} and not at {without[0]}",
            "Give it at every server that has shares, or at none.",
        )
    if (stamp := common_stamp(list(given.values()))) is None:
        steps = ", ".join(
            f"step {stamps[0].count:,} at {name}" if stamps[0].count else f"none at {name}"
            for name, stamps in given.items()
        )
        raise refusal(
            f"the servers' checkpoints do not belong together ({steps})",
            "Give each server the folder of the same run, or empty them all to start again.",
        )
    return stamp


def check_scheme(expected: str | None, found: str) -> Scheme:
    if expected not in (None, found):
        raise refusal(
            f"⟦scheme⟧ is {expected} here, and the servers' files are of the scheme {found}",
            "The scheme is chosen when a table is shared.",
        )
    (scheme := scheme_named(found)).warn()
    return scheme


def check_no_dealer(
    scheme: str, servers: int, error: Callable[[str, str], Exception] = InputError
) -> None:
    if (scheme, servers) != ("additive", 2):
        raise error(
            f"⟦no_dealer⟧ is for 2 servers under additive, and here are {servers} under {scheme}",
            "Share the tables with ⟦servers 2⟧, or leave out ⟦no_dealer⟧.",
        )
