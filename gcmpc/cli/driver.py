"""The one way in which a command that talks to peers is run. `ping` is the shortest example.

A command gives `drive` two functions. `prepare(seat)` checks the options and reads this party's
own input, and returns the job, a function from a session to the result. `show(result)` makes
text of the result. Whatever can be refused belongs in `prepare`, so that the peers hear of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from gcmpc.cli import output, terminal
from gcmpc.cli.log import Entry, logged
from gcmpc.cli.options import Peers, Seat
from gcmpc.cli.output import Result, Show
from gcmpc.errors import InputError, PeerError, for_two, printable
from gcmpc.roles import OWNERS, ROLES, Role, roles_of
from gcmpc.stored import Inputs

if TYPE_CHECKING:
    from gcmpc.session import Session
    from gcmpc.session.connecting import Contacts

Value = TypeVar("Value")
Job: TypeAlias = Callable[["Session"], Result]
Prepare: TypeAlias = Callable[[Seat], Job]


def drive(
    peers: Peers, prepare: Prepare, show: Show, *, local_names: Sequence[str] | None = None
) -> None:
    """Run this party, or under --local all of them, and print the result and the cost.

    A command for any number of parties gives `local_names`, the parties that --local starts.
    """

    def begin(contacts: "Contacts", seat: Seat) -> tuple[Job, "Session"]:
        return prepare(seat), contacts.connect(seat.role, peers.timeout, peers.garbling)

    def each_party(result: Result) -> str:
        return "\n".join(
            "\n  ".join([f"party {printable(name)}:", *show(own).splitlines()])
            for name, own in result["parties"].items()
        )

    if peers.local:
        result = _joined(play_locally(peers, prepare, local_names or ROLES, local_names is None))
    else:
        with logged(peers.log) as entry:
            job, session = seated(peers, entry, begin, local_names is None)
            session.progress = terminal.progress
            with session, session.watch.interrupting():
                result = _complete(job, session)
            entry.succeeded(result)
    output.emit(result, each_party if peers.local else show, as_json=peers.json)
    if not peers.json:
        terminal.say(f"\n{output.cost_table(result['cost'])}")


def owners(given: Sequence[object] | None) -> Sequence[str]:
    """The `local_names` of a command that takes a table, or the like, for each party."""
    return OWNERS[: max(len(given or ()), 2)]


def play_locally(
    peers: Peers, prepare: Prepare, names: Sequence[str], two_parties: bool = False
) -> dict[str, Result]:
    """Each party's result by name, with its `cost`."""
    from gcmpc.session.connecting import stated_link
    from gcmpc.session.local import launch

    refuse_peers(peers)
    protected, command = Inputs.protected, Entry.command * two_parties

    def preparation(name: str) -> tuple[Job, Role | None]:
        Inputs.protected = protected  # in the party's own process
        seat = Seat(name, names, True, roles_of(len(names))[names.index(name)], command)
        return partial(_complete, prepare(seat)), seat.role

    with logged(peers.log) as entry:
        entry.check()
        entry.facts |= {"party": names[0], "local": True}
        parties = {name: partial(preparation, name) for name in names}
        speed = stated_link(peers.plan_for)
        results = launch(parties, peers.timeout, peers.garbling, speed, terminal.progress)
        entry.succeeded(results[0])
    return dict(zip(names, results, strict=True))


def refuse_peers(peers: Peers) -> None:
    for option in ("key", "peer", "role", "listen", "ledger"):
        if getattr(peers, option):
            problem = f"--local runs all parties itself, so it takes no --{option}"
            raise InputError(problem, "Leave out one of the two.")


def seated(
    peers: Peers, entry: Entry, begin: Callable[["Contacts", Seat], Value], two_parties: bool = True
) -> Value:
    """Read the key and the cards, and `begin`. If that fails, the peers are told."""
    from gcmpc.net.address import Address
    from gcmpc.session.connecting import Contacts, check_options, stated_link

    if not (peers.key and peers.peer):
        raise InputError(
            f"{'--peer' if peers.key else '--key'} is missing",
            "Give --key NAME.key --peer OTHER.card, which `gcmpc keygen` makes. "
            "Or give --local to try all parties on this machine.",
        )
    contacts = Contacts.load(peers.key, peers.peer, ledger=peers.ledger)
    name, names = contacts.identity.card.name, contacts.names
    entry.facts |= {"party": name, "peers": {c.name: c.fingerprint for c in contacts.cards}}
    try:
        entry.check()
        if peers.listen:
            contacts = replace(contacts, listen=Address.parse(peers.listen))
        contacts = replace(contacts, plan_for=stated_link(peers.plan_for))
        check_options(peers.role, peers.timeout, len(names))
        if two_parties and len(names) > 2:
            raise for_two(Entry.command, names)
        return begin(contacts, Seat(name, names, False, peers.role))
    except PeerError:
        raise
    except Exception as error:
        entry.failed(error)
        status = terminal.report(error)
        contacts.tell(terminal.explained(error))
        raise SystemExit(status) from None


def _complete(job: Job, session: "Session") -> Result:
    result = {**job(session), "cost": session.meter.cost().as_dict()}
    session.confirm()  # no party reports success while another can still fail
    return result


def _joined(results: dict[str, Result]) -> Result:
    """All results as one, the first party's where they differ, and each whole under `parties`."""
    joined: Result = {}
    for result in results.values():
        for key, value in result.items():
            if joined.get(key) is None:
                joined[key] = value
            elif key == "outputs":
                joined[key] = value | joined[key]
    return {**joined, "parties": results}
