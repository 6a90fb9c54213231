"""One party's side of a job, and the running of a program on it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gcmpc.circuit import Circuit, Program
from gcmpc.circuit.language.builder import build_for
from gcmpc.errors import InputError, parties_disagree, printable
from gcmpc.net.meter import Cost
from gcmpc.progress import notices
from gcmpc.session import kept
from gcmpc.session.estimate import announce_run
from gcmpc.session.mesh import Mesh
from gcmpc.session.saving import save_together
from gcmpc.stored import FilePath, drafted
from gcmpc.yao.authenticated import AuthenticatedEngine


@dataclass(frozen=True)
class Result:
    """What this party may see of one run, and what the run cost it.

    Attributes:
        outputs: By name: a Python value for a single element, and otherwise a NumPy array.
            A shared one is a `Share`.
        cost: `and_gates`, `bytes_sent`, `bytes_received`, `rounds` and `seconds`, in all and under
            `phases`.
    """

    outputs: dict[str, Any]
    cost: Cost


class Session(Mesh):
    """One party's side of a connection, made by `connect` or `run_local`.

    Leaving its `with` block on an error tells the peers the error's kind.

    Attributes:
        name: This party's name.
        names: Every party's name, in the order that all of them share.
        role: "a" or "b", and "c" to "e" for further parties.
        roles: Every party's role, by name.
    """

    def run(
        self,
        program: Callable[..., object] | Circuit,
        inputs: Mapping[str, Any] | None = None,
        /,
        **parameters: Any,
    ) -> Result:
        """Run a program, or a circuit that is built already, on this party's own inputs.

        The parties first compare the circuit and the parameters, and both stop on a difference.

        With `malicious=True` from both parties, the outputs stay right and the inputs private even
        if the peer cheats. A caught cheat raises `PeerError` and closes the session.

        Examples:
            >>> import gcmpc
            >>> def richer(c):
            ...     a, b = (c.input(role, gcmpc.UInt(32), owner=role) for role in "ab")
            ...     c.output("a_is_richer", a > b)
            >>> gcmpc.run_local(
            ...     lambda session: session.run(richer, {"a": 900}).outputs,
            ...     lambda session: session.run(richer, {"b": 700}).outputs,
            ... )[1]
            {'a_is_richer': 1}
        """
        malicious = _asks_for_malicious(program, parameters)
        if malicious:
            self.require_two("⟦malicious⟧")
        if isinstance(program, Circuit):
            if parameters:
                raise InputError("a circuit that is built already takes no parameters")
            circuit = program
        else:
            circuit = build_for(self.parties, program, parameters)
            # So that a parameter left out equals its default given.
            named = inspect.signature(program).parameters.values()
            parameters = {p.name: p.default for p in named if p.default is not p.empty} | parameters
        inputs = inputs or {}
        circuit.check_parties(self.parties)
        if malicious:
            kept.refuse_shares(circuit)
            if self.role_is_peers_choice:  # the roles decide who sees which output, and who first
                raise parties_disagree(
                    f"the peer chose the roles, and left this party role {self.role}",
                    f"With ⟦malicious⟧ that needs your consent: give ⟦role {self.role}⟧ "
                    "if you agree.",
                )
        bare = kept.bare_inputs(circuit, self.role, inputs)  # refuses before anything is sent
        before = self.meter.cost()
        mode = {"⟦malicious⟧": malicious or None}
        self.agree("run", {**parameters, **mode, "the circuit's digest": circuit.digest()})
        announce_run(self, circuit.plan(), malicious)
        with self.meter.phase("circuit"):
            has_shares = kept.has_shares(circuit)
            run = kept.meet(circuit, self.channel, self.role, inputs) if has_shares else b""
            outputs = self._compute(circuit, bare, malicious)
        cost = self.meter.cost().since(before)
        return Result(kept.outputs(circuit, self.role, run, outputs), cost)

    def _compute(self, circuit: Circuit, bare: dict[str, Any], malicious: bool) -> dict[str, Any]:
        report = partial(self.progress, "circuit")
        if not malicious:
            return self.runtime.run(circuit, bare, report)
        try:
            engine = AuthenticatedEngine(self.channel, self.role, self.random)
            return engine.run(circuit, bare, report)
        except BaseException as error:
            self.close(error)  # a cheater gets no second try, even if the caller goes on
            raise

    def keep(self, shares: Mapping[kept.File, kept.Share], *, replace: bool = False) -> None:
        """Write each share to its file, in step with the peer, which calls this too.

        No file appears before both parties have written all theirs. `Share.load` reads one.
        """
        self._save_drafts(kept.drafts(shares, replace))

    def save(self, path: FilePath | None, data: bytes, *, secret: bool, replace: bool) -> None:
        """Write this party's result, if it has a file for it, in step with the peers."""
        drafts = [] if path is None else [drafted(path, data, secret=secret, replace=replace)]
        self._save_drafts(drafts)

    def _save_drafts(self, drafts: Iterable[AbstractContextManager[None]]) -> None:
        """No party returns before all parties' files have appeared."""
        with self.meter.phase("saving"):
            save_together(drafts, self.confirm)
            self.confirm()


def _asks_for_malicious(program: Program | Circuit, parameters: dict[str, Any]) -> bool:
    """Takes `malicious` out of the parameters, unless the program has one of that name.

    Such a program still gets its value, and True also turns the mode on: it is never off unasked.
    """
    value = parameters.get("malicious", False)
    named = () if isinstance(program, Circuit) else inspect.signature(program).parameters.values()
    if any(p.name == "malicious" or p.kind is p.VAR_KEYWORD for p in named):
        on = isinstance(value, int | np.bool_) and bool(value == 1)
        if not isinstance(value, int | np.bool_):
            notices.warning("The program gets ⟦malicious⟧. Only True also turns on that mode.")
        return on
    if not isinstance(parameters.pop("malicious", False), bool | np.bool_):
        raise InputError(f"⟦malicious⟧ is {printable(repr(value), 40)}", "Give True or False.")
    return bool(value)
