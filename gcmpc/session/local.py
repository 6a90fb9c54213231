"""All parties on this machine: each a process of its own, over TLS with throw-away keys."""

import math
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from gcmpc.errors import InputError
from gcmpc.net.address import Address, bind
from gcmpc.net.channel import DEFAULT_TIMEOUT
from gcmpc.net.keys import Identity
from gcmpc.net.meeting import MAX_PARTIES
from gcmpc.net.speed import LOOPBACK, LinkSpeed
from gcmpc.progress import Progress, no_progress
from gcmpc.roles import Role, roles_of
from gcmpc.session.connecting import Contacts, check_options, stated_link
from gcmpc.session.launcher import Parent, Task, run_processes
from gcmpc.session.session import Session

Party: TypeAlias = Callable[[Session], Any]
#: Reads a party's own input, and returns its job and the role that it insists on, if any.
Preparation: TypeAlias = Callable[[], tuple[Party, Role | None]]


def run_local(
    *parties: Party,
    names: Sequence[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    garbling: str | None = None,
    plan_for: str | None = None,
    progress: Progress = no_progress,
) -> list[Any]:
    """Run each function of a session as a process of its own, and return their results.

    Their roles are a, b and so on. If any fails, the error of the one at fault is raised here.
    `plan_for`, such as "100:40", chooses the protocols for that link, and does not slow this one.

    >>> run_local(lambda session: session.role, lambda session: session.role)
    ['a', 'b']
    """
    preparations = as_preparations(parties, names)
    return launch(preparations, timeout, garbling, stated_link(plan_for), progress)


def as_preparations(
    parties: Sequence[Party], names: Sequence[str] | None
) -> dict[str, Preparation]:
    roles = roles_of(len(parties))
    names = roles if names is None else names
    if not len(parties) == len(names) == len(set(names)):
        raise InputError("each party needs one name of its own")
    return dict(zip(names, map(_ready, parties, roles), strict=True))


def _ready(party: Party, role: Role) -> Preparation:
    return lambda: (party, role)


def launch(
    preparations: Mapping[str, Preparation],
    timeout: float = DEFAULT_TIMEOUT,
    garbling: str | None = None,
    speed: LinkSpeed | None = None,
    progress: Progress = no_progress,
    route: Callable[[Address], Address] = lambda address: address,
) -> list[Any]:
    """Run parties by name. `route` gives the address at which a party's port is called."""
    if not 2 <= len(preparations) <= MAX_PARTIES:
        raise InputError(f"a job takes 2 to {MAX_PARTIES} parties, not {len(preparations)}")
    check_options(None, timeout)

    def play(prepare: Preparation, contacts: Contacts, port: int, parent: Parent) -> Any:
        contacts = replace(contacts, listen=[socket.socket(fileno=port)])
        try:
            party, role = prepare()
        except Exception as error:
            parent.fail(error)
            contacts.tell(error)
            raise
        # However long a sibling takes over its input, the parent knows that it is alive.
        with contacts.connect(role, timeout, garbling, wait=math.inf) as session:
            session.progress = parent.progress
            with session.watch.interrupting():
                return party(session)

    with ExitStack() as stack:
        # Children inherit their ports already bound, so no other program can take one between.
        ports = {name: stack.enter_context(*bind(Address("127.0.0.1", 0))) for name in preparations}
        keys = {name: Identity.generate(name, Address.of(port)) for name, port in ports.items()}
        cards = [replace(keys[n].card, address=route(Address.of(ports[n]))) for n in ports]
        tasks = {}
        for name, prepare in preparations.items():
            others, port = [card for card in cards if card.name != name], ports[name].fileno()
            contacts = Contacts(keys[name], others, plan_for=speed or LOOPBACK)
            tasks[name] = Task(partial(play, prepare, contacts, port), [port])
        return run_processes(tasks, progress, timeout)
