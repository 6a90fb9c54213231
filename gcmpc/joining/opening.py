"""From shares of the totals to the result. A small group's totals and its name stay shared."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Int, UInt, where
from gcmpc.joining.plan import TableSide, TotalsPlan
from gcmpc.joining.rows import NAME_BYTES
from gcmpc.mpc import Arithmetic, Boolean, SharingCircuit
from gcmpc.roles import Role, other
from gcmpc.session import Session

_BATCH_WORDS = 1 << 14


@dataclass(frozen=True)
class Total:
    #: Of each party that has groups.
    names: dict[Role, Any]
    #: The group's place among the owner's, and among the helper's.
    cell: tuple[int, int]
    #: The plan's figures, and then its quantiles. One that is never shown is 0.
    values: list[Fraction]


def open_totals(
    session: Session,
    plan: TotalsPlan,
    words: Arithmetic,
    people: Arithmetic,
    names: Sequence[str | None],
) -> list[Total] | None:
    """The groups that have enough `people`, for a party that gets the result.

    `words` is (words, the owner's groups, the helper's). A name is None for the padding.
    """
    runtime = session.runtime
    words, people = words.reshape(len(words), -1), people.reshape(-1)
    batches, step = [], max(_BATCH_WORDS // len(words), 1)
    for start in range(0, len(people), step):
        session.progress("Opening the totals", start / len(people))
        inputs = {"words": words[:, start : start + step], "people": people[start : start + step]}
        batches.append(runtime.run(circuit(plan, len(inputs["people"])), inputs))
    session.progress("Opening the totals", 1)
    opened = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    shown = runtime.boolean(opened["share of shown"]).reshape(plan.cells)
    known = {
        side.role: _names(session, plan, side, cells, names)
        for side, cells in ((plan.owner, shown.T), (plan.helper, shown))
        if side.groups and not plan.open_names
    }
    if not plan.receives(session.role):
        return None
    totals = []
    for at in np.flatnonzero(opened["shown"]).tolist():
        cell = divmod(at, plan.cells[1])
        named = {role: known[role][cell[role != plan.owner.role]] for role in known}
        if None not in named.values():  # or noise has lifted a group of the padding
            sums = (int(opened[f"total {i}"][at]) * f.unit for i, f in enumerate(plan.forms))
            totals.append(Total(named, cell, list(sums)))
    return totals


def circuit(plan: TotalsPlan, cells: int) -> SharingCircuit:
    c = SharingCircuit()
    height = sum(len(form.radix) for form in plan.forms)
    words = iter(c.enter("words", 64, (height, cells)).wrap(Int(64)))
    people = c.enter("people", 64, (cells,)).wrap(Int(64))
    shown = people >= (-(2**63) if plan.threshold is None else plan.threshold)
    c.output("shown", shown, to=plan.settings.to)
    c.leave("share of shown", shown, 1, bitwise=True)
    for index, form in enumerate(plan.forms):
        # One number, since the words by themselves would show the carries between them.
        total: Any = sum(next(words) * radix for radix in form.radix)
        how = plan.figures[index].shown if index < len(plan.figures) else "whole"
        total = total if how == "whole" else (total != 0) & (how == "nonzero")
        c.output(f"total {index}", where(shown, total, 0), to=plan.settings.to)
    return c


def _names(
    session: Session, plan: TotalsPlan, side: TableSide, cells: Boolean, names: Sequence[str | None]
) -> Sequence[str | None]:
    """The peer gets a name by OT, so that its owner need not know which groups are shown."""
    runtime, peer = session.runtime, other(side.role)
    if not plan.receives(peer):
        return names
    octets: NDArray[np.uint8] = np.zeros((side.groups, NAME_BYTES), np.uint8)
    for row, name in zip(octets, names if session.role == side.role else (), strict=False):
        data = b"" if name is None else name.encode(errors="replace") + b"\1"
        row[: len(data)] = list(data)
    words = cells.any().select(runtime.private(octets.view(np.uint64).T, side.role, UInt(64)), 64)
    if (theirs := runtime.reveal(words, peer)) is None:
        return names
    texts = (row.tobytes().rstrip(b"\0") for row in np.ascontiguousarray(theirs.T))
    return [data[:-1].decode(errors="replace") if data else None for data in texts]
