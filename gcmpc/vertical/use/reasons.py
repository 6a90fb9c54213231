"""A row's reasons, from shares of what each column added to its score.

`explain` opens the amounts, with the peers' columns as one. `reasons` opens only the order of the
worst codes. A party's columns get codes that a receiver sees only if it gives them.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.errors import InputError, ProtocolError, bad_label, printable, quoted
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.ring import Bits
from gcmpc.progress import notices
from gcmpc.roles import Role, receivers
from gcmpc.session import Session
from gcmpc.settings import checked
from gcmpc.table.values.cells import fold
from gcmpc.vertical.inputs.labels import second_is_positive
from gcmpc.vertical.model_share import ModelShare

MAX_REASONS, MAX_CODE_LENGTH, PEER = 32, 200, "peer"

Code = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_CODE_LENGTH)]
#: As `largest`, on its runtime.
Rank = Callable[[Arithmetic, int, str], NDArray[Any] | None]


class Codes(msgspec.Struct):
    """For each of a party's columns: the code that it gives, and its place among its own codes."""

    given: Annotated[list[Code | None], msgspec.Meta(max_length=1 << 16)]
    places: list[Annotated[int, msgspec.Meta(ge=0, le=1 << 16)]]


@dataclass(frozen=True)
class Groups:
    """For one receiver: its own columns one by one, and then the peers' by their codes."""

    to: Role
    #: The group of each of a party's columns. All parties know it.
    of: dict[Role, list[int]]
    #: The place of each group's code.
    places: list[int]
    asked: "Asked"
    #: Only the receiver's have a meaning.
    names: Sequence[str]
    codes: Sequence[str]

    @property
    def count(self) -> int:
        return len(self.places)

    def members(self, role: Role) -> Bits:
        return np.asarray(np.array(self.of[role])[:, None] == np.arange(self.count))

    def open(self, runtime: Runtime, why: Arithmetic, rank: Rank) -> NDArray[Any] | None:
        """From (1 + `count`, rows), where the base comes first and all have a bit to spare."""
        own, parts = 1 + len(self.of[self.to]), []
        if self.asked.explain:
            amounts = mpc.concatenate([why[:own], why[own:].sum(axis=0)[None]])
            parts.append(runtime.reveal(amounts, self.to, signed=True))
        if self.asked.reasons:
            places = np.array(self.places)
            sums = mpc.stack([why[1:][places == at].sum(axis=0) for at in np.unique(places)])
            parts.append(rank(sums, min(self.asked.reasons, len(sums)), self.to))
        opened = [part.astype(np.float64) for part in parts if part is not None]
        return np.concatenate(opened) if opened else None

    def columns(self, opened: NDArray[Any], unit: float, centre: float = 0) -> dict[str, Any]:
        """The result's columns, from what `open` gave."""
        found = {}
        if self.asked.explain:
            own = (f"why_{name}" + "_own" * (name == PEER) for name in self.names)
            found = dict(zip(["base", *own, f"why_{PEER}"], opened * unit, strict=False))
            found["base"] += centre
        order = np.full((self.asked.reasons, opened.shape[1]), len(self.codes))
        order[: len(opened) - len(found)] = opened[len(found) :]
        codes = np.array([*self.codes, None], object).take(order, mode="clip")
        return found | {f"reason_{rank}": line for rank, line in enumerate(codes, 1)}


@dataclass(frozen=True)
class Asked:
    """All parties give `explain` and `reasons` alike. `codes` are this party's, by column."""

    explain: bool = False
    reasons: int = 0
    codes: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.explain or self.reasons)

    def check(self, model: ModelShare, proba: bool) -> None:
        check_proba(model.classes, proba)
        if self and not model.has_scores:
            raise InputError("a single tree gives no reasons", "Leave out ⟦explain⟧ and ⟦reasons⟧.")
        checked("reasons", self.reasons, range(MAX_REASONS + 1))
        if self.codes and not self.reasons:
            raise InputError("⟦reason_code⟧ needs ⟦reasons⟧", "All parties give ⟦reasons N⟧.")
        codes_of(model.columns, self.codes)
        if len(model.classes) == 2 and not second_is_positive(model.classes):
            first, second = map(quoted, model.classes)
            if self.reasons:
                raise bad_label(
                    f"⟦reasons⟧ cannot tell whether {first} or {second} is the worse class",
                    "Train with ⟦positive⟧, and give the class that the reasons are for.",
                )
            if self.explain and model.label:
                notices.warning(f"The reasons add up to the log-odds of {second}.")

    def settle(self, session: Session, model: ModelShare, to: str) -> dict[Role, Groups]:
        """For each receiver. The only receiver tells no code, and only a receiver is told any."""
        me, names, own = session.role, model.tested, self._own_codes(model)
        given = codes_of(model.columns, self.codes)
        told = [given.get(name) if to != me else None for name in names]
        places = _numbered(own) if to in (me, "both") else list(range(len(own)))
        every = exchange_codes(session, Codes(told, places), to, model.column_counts)
        if sum(len(told.given) for told in every.values()) != len(names) + model.peer_columns:
            raise ProtocolError("the peers' codes do not fit their columns")
        if not self.reasons and any(any(told.given) for told in every.values()):
            raise ProtocolError("a peer gave codes, though no reasons are asked for")

        def groups(role: Role) -> Groups:
            places, peers = every[role].places, [peer for peer in every if peer != role]
            codes = [code or PEER for peer in peers for code in every[peer].given]
            numbers = _numbered(codes)
            if len(every) > 2:  # the receiver alone knows which of its peers' codes are the same
                numbers = _numbered(session.gather(Codes([], numbers * (role == me)))[role].places)
                if len(numbers) != len(codes):
                    raise ProtocolError(f"party {role}'s groups do not fit the columns")
            first, after = len(places), max(places, default=-1) + 1
            rest = (first + number for number in numbers)
            of = {peer: list(islice(rest, len(every[peer].given))) for peer in peers}
            places = [*places, *range(after, after + len(set(numbers)))]
            shown = [*dict.fromkeys(own), *dict.fromkeys(codes)]
            return Groups(role, of | {role: list(range(first))}, places, self, names, shown)

        return {role: groups(role) for role in receivers(to, session.parties)}

    def in_the_clear(self, model: ModelShare, amounts: NDArray[Any]) -> dict[str, Any]:
        """The result's columns, from the base and this party's own columns' amounts."""
        own = self._own_codes(model)
        groups = Groups(model.role, {}, _numbered(own), self, model.tested, [*dict.fromkeys(own)])
        sums = np.zeros((len(groups.codes), amounts.shape[1]))
        np.add.at(sums, groups.places, amounts[1:])
        parts = [amounts, amounts[:1] * 0] if self.explain else []
        order = np.argsort(-sums, axis=0, kind="stable")[: self.reasons]
        return groups.columns(np.concatenate([*parts, order]), 1)

    def _own_codes(self, model: ModelShare) -> list[str]:
        given = codes_of(model.columns, self.codes)
        return [given.get(name, name + "_own" * (name == PEER)) for name in model.tested]


def check_proba(classes: Sequence[str], proba: bool) -> None:
    if proba and not classes:
        raise InputError("a regression has no probabilities", "Leave out ⟦proba⟧.")


def codes_of(columns: Sequence[str], codes: Mapping[str, str]) -> dict[str, str]:
    """By the columns' names as the model has them."""
    known, found = {fold(name): name for name in columns}, {}
    for name, code in codes.items():
        if (column := name if name in columns else known.get(fold(name))) is None:
            raise InputError(
                f"⟦reason_code⟧ names {quoted(name)}, which is no column of this party's model",
                "Each party gives codes to its own columns.",
            )
        if not (isinstance(code, str) and 0 < len(code.strip()) <= MAX_CODE_LENGTH):
            raise InputError(
                f"⟦reason_code⟧ gives {quoted(name)} no code that can be used",
                f"Give a text of 1 to {MAX_CODE_LENGTH} characters.",
            )
        found[column] = code.strip()
    return found


def exchange_codes(
    session: Session, own: Codes, to: str, counts: Mapping[Role, int]
) -> dict[Role, Codes]:
    """A party other than `to` learns only how many columns there are, and their `places`."""
    every = session.gather(own, to, Codes([None] * len(own.given), own.places))
    for role, told in every.items():
        if not len(told.places) == len(told.given) == counts.get(role, len(told.given)):
            raise ProtocolError(f"party {role}'s codes do not fit its columns")
        told.given = [code and printable(code, MAX_CODE_LENGTH) for code in told.given]
    return every


def _numbered(codes: Sequence[Hashable]) -> list[int]:
    places = {code: place for place, code in enumerate(dict.fromkeys(codes))}
    return [places[code] for code in codes]


def largest(runtime: Runtime, values: Arithmetic, count: int, to: str) -> NDArray[Any] | None:
    """For a receiver, as (count, rows): the places of the largest of (lines, rows), in order.

    A key's lowest bits hold its place, so only those of the largest are opened.
    """
    if (len(values), count) == (2, 1):
        return runtime.reveal(values[1:] > values[:1], to)
    low, ranks = len(values).bit_length(), np.arange(len(values))[::-1, None]
    keys, found = values.scale_up(low) + ranks, []
    for left in reversed(range(count)):
        rank = runtime.reveal(keys.max().narrow(low), to)
        found += [] if rank is None else [len(values) - 1 - rank.astype(np.intp)]
        if left:
            taken = np.zeros(keys.shape, np.bool_) if rank is None else ranks == rank
            keys -= runtime.private(taken, to) * (keys + (1 << keys.bits - 2))
    return np.array(found) if found else None
