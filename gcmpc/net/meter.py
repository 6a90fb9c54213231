"""What a job cost one party: gates, bytes, rounds and time, in all and for each phase."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import asdict


class Figures(msgspec.Struct, frozen=True):
    and_gates: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    rounds: int = 0
    seconds: float = 0.0

    def __getitem__(self, key: str) -> Any:
        """The keys of `--json` work here too."""
        return self.as_dict()[key]

    def as_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(*(getattr(self, n) + getattr(other, n) for n in Figures.__struct_fields__))

    def __sub__(self, other: "Figures") -> "Figures":
        return Figures(*(getattr(self, n) - getattr(other, n) for n in Figures.__struct_fields__))


class Cost(Figures, frozen=True):
    phases: dict[str, Figures] = {}

    def since(self, earlier: "Cost") -> "Cost":
        """What was spent between an earlier reading of the same meter and this one."""
        phases = {
            name: figures - earlier.phases.get(name, Figures())
            for name, figures in self.phases.items()
            if figures != earlier.phases.get(name)
        }
        return Cost(**asdict(self - earlier), phases=phases)


class Meter:
    """One party's counters, shared by all its channels. A round is a receive after a send."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._and_gates = self._bytes_sent = self._bytes_received = self._rounds = 0
        self._awaits_answer = False
        self._started = time.perf_counter()
        self._phases: dict[str, Figures] = {}
        self._open_phase: tuple[str, Figures] | None = None

    def add_and_gates(self, count: int) -> None:
        self._and_gates += int(count)

    def add_sent(self, count: int, *, ahead: bool = False) -> None:
        self._bytes_sent += count
        self._awaits_answer |= not ahead

    def add_received(self, count: int) -> None:
        self._bytes_received += count
        self._rounds += self._awaits_answer
        self._awaits_answer = False

    def add(self, spent: Figures) -> None:
        """Count the gates and bytes that a worker spent on this party's behalf."""
        self._and_gates += spent.and_gates
        self._bytes_sent += spent.bytes_sent
        self._bytes_received += spent.bytes_received

    def branch(self) -> "Meter":
        """For one of several channels that are used at the same time."""
        branch = Meter()
        branch._awaits_answer = self._awaits_answer
        return branch

    def join(self, branches: list["Meter"]) -> None:
        """Their bytes add up, and their rounds overlap."""
        for branch in branches:
            self.add(branch._totals())
        self._rounds += max(branch._rounds for branch in branches)
        self._awaits_answer = any(branch._awaits_answer for branch in branches)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Book the block under `name`. Inside another phase, it stays in the outer one."""
        if self._open_phase:
            yield
            return
        self._open_phase = name, self._totals()
        try:
            yield
        finally:
            self._phases = self.cost().phases
            self._open_phase = None

    def cost(self) -> Cost:
        totals, phases = self._totals(), dict(self._phases)
        if self._open_phase:
            name, before = self._open_phase
            phases[name] = phases.get(name, Figures()) + (totals - before)
        return Cost(**asdict(totals), phases=phases)

    def _totals(self) -> Figures:
        traffic = self._bytes_sent, self._bytes_received, self._rounds
        return Figures(self._and_gates, *traffic, time.perf_counter() - self._started)
