"""The one way in which a command that talks to peers is run. `ping` is the shortest example.

A command gives `drive` two functions. `prepare(seat)` checks the options and reads this party's
own input, and returns the job, a function from a session to the result. `show(result)` makes
text of the result. Whatever can be refused belongs in `prepare`, so that the peers hear of it.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

from gcmpc.cli import output, terminal
from gcmpc.cli.options import Peers, Seat
from gcmpc.cli.output import Result, Show
from gcmpc.errors import Failure, GcmpcError, InputError, PeerError, for_two, printable
from gcmpc.interrupts import Interrupted
from gcmpc.progress import notices
from gcmpc.roles import OWNERS, ROLES, Role, roles_of
from gcmpc.stored import Inputs, check_writable
from gcmpc.version import VERSION

if TYPE_CHECKING:
    from gcmpc.session import Session
    from gcmpc.session.connecting import Contacts

Value = TypeVar("Value")
Job: TypeAlias = Callable[["Session"], Result]
Prepare: TypeAlias = Callable[[Seat], Job]

_PRIVATE = partial(os.open, mode=0o600)
_COSTS = ("and_gates", "bytes_sent", "bytes_received", "rounds")


class Entry:
    """A job's line of JSON for --log, with no cell, column, path or output.

    The file is opened for each line, so it may be rotated.
    """

    #: Such as "tree train".
    command: ClassVar[str] = "this command"

    def __init__(self, path: Path | None) -> None:
        self._path, self._is_failing = path, False
        self.facts: dict[str, Any] = {"format": "gcmpc log 1", "time": _now()}
        self.facts |= {"version": VERSION, "command": self.command}

    def succeeded(self, result: Mapping[str, Any]) -> None:
        if isinstance(result.get("rows"), int):
            self.facts["rows"] = result["rows"]
        self.facts |= {"status": 0, **{name: result["cost"][name] for name in _COSTS}}

    def failed(self, error: BaseException) -> None:
        """Only the first failure counts, and only its kind: a message may quote a cell."""
        error, status, kind = terminal.explained(error), 1, Failure.INTERNAL
        if isinstance(error, GcmpcError):
            status, kind = error.exit_status, error.kind
        elif isinstance(error, Interrupted):
            status, kind = 128 + error.number, Failure.INTERRUPTED
        if "status" not in self.facts:
            self.facts |= {"status": status, "failure": kind.name.lower()}

    def request(self, status: int, seconds: float | None = None, model: str | None = None) -> None:
        """A service has a line for each request."""
        facts = {"time": _now(), "request": int(status)} | ({"model": model} if model else {})
        self.append(facts | ({} if seconds is None else {"seconds": round(seconds, 4)}))

    def append(self, more: Mapping[str, Any]) -> None:
        if not self._path:
            return
        try:
            with open(self._path, "ab", opener=_PRIVATE) as file:
                file.write(f"{json.dumps({**self.facts, **more})}\n".encode())
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                notices.warning(f"Lines miss the log {printable(self._path)}: {error.strerror}.")
            self._is_failing = True

    def check(self) -> None:
        """Refuse, before the job, a file that cannot be written or is no log."""
        if not (path := self._path):
            return
        check_writable(path, replace=True)
        try:
            with open(path, "a+b", opener=_PRIVATE) as file:
                file.seek(0)
                if b'{"format": "gcmpc log'.startswith(file.read(21)):
                    return
            problem = f"{printable(path)} is not a log of gcmpc"
        except OSError as error:
            problem = f"cannot write {path}: {error.strerror}"
        raise InputError(problem, "Give --log a file of its own.", kind=Failure.WRITE)


@contextmanager
def logged(path: Path | None) -> Iterator[Entry]:
    """Append the entry when the block ends, in whatever way."""
    entry, start = Entry(path), time.monotonic()
    try:
        yield entry
    except BaseException as error:
        entry.failed(error)
        raise
    finally:
        with suppress(InputError):
            entry.check()
            entry.append({"seconds": round(time.monotonic() - start, 3)})


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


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
